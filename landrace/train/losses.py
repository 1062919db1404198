"""Losses, and the two ways to balance classes."""

import torch
from torch import Tensor

from landrace.recipes.recipe import Recipe, batch_shape


def class_weights(recipe: Recipe, labels: Tensor, classes: int) -> Tensor:
    """Weights under which every class counts the same, with a mean of one over the images."""
    if recipe.balance != "weights":
        return torch.ones(classes)
    counts = labels.bincount(minlength=classes).float()
    return len(labels) / (counts.clamp(min=1) * counts.count_nonzero())


def image_losses(recipe: Recipe, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    log_odds = logits.float().log_softmax(1)
    log_p = log_odds.gather(1, labels[:, None]).squeeze(1)
    losses = -log_p * weights[labels]
    if recipe.loss == "focal":
        # The floor keeps the gradient finite at p = 1 when the exponent is under one.
        losses = losses * (1 - log_p.exp()).clamp(min=1e-6) ** recipe.focal_exponent
    if smoothing := recipe.label_smoothing:
        losses = (1 - smoothing) * losses - smoothing * log_odds.mean(1) * weights[labels]
    return losses


def epoch_batches(recipe: Recipe, labels: Tensor, generator: torch.Generator) -> Tensor:
    """The images of each step, as positions in the training split."""
    steps, size = batch_shape(recipe.batch_size, len(labels))
    if recipe.balance == "oversample":
        chances = 1 / labels.bincount()[labels].double()
        order = torch.multinomial(chances, steps * size, replacement=True, generator=generator)
    else:
        order = torch.randperm(len(labels), generator=generator).repeat(2)[: steps * size]
    return order.view(steps, size)
