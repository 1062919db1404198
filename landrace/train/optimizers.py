"""Optimizers and the learning-rate schedule."""

import math
from typing import Any

import torch
from torch import nn

from landrace.core.recipe import Recipe

MOMENTUM = 0.9
WARMUP_FRACTION = 0.1


def make_optimizer(recipe: Recipe, net: nn.Module, device: torch.device) -> torch.optim.Optimizer:
    trained = [parameter for parameter in net.parameters() if parameter.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [p for p in trained if p.ndim > 1], "weight_decay": recipe.weight_decay},
        {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
    ]
    # A CUDA graph replays fixed addresses, so the rate has to live in a tensor there.
    cuda = device.type == "cuda"
    rate = torch.tensor(recipe.learning_rate, device=device) if cuda else recipe.learning_rate
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, rate, momentum=MOMENTUM, fused=True)
    if recipe.optimizer == "rmsprop":
        return torch.optim.RMSprop(groups, rate, alpha=0.9, foreach=True, capturable=cuda)
    adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return adam(groups, rate, fused=True, capturable=cuda)


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        if isinstance(group["lr"], torch.Tensor):
            group["lr"].fill_(rate)
        else:
            group["lr"] = rate


def scheduled_rate(recipe: Recipe, step: int, steps_per_epoch: int) -> float:
    """A linear warm-up, then a cosine to zero over the recipe's full epochs."""
    total = recipe.epochs * steps_per_epoch
    warmup = max(1, min(round(WARMUP_FRACTION * total), 5 * steps_per_epoch))
    if step < warmup:
        return recipe.learning_rate * (step + 1) / warmup
    return recipe.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
