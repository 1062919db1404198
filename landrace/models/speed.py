"""Predict a recipe's training time and latency from a machine's rates. Nothing here is timed."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from landrace.models.cost import work_of
from landrace.recipes.recipe import Recipe, batch_shape
from landrace.runs.plan import Speed

# A forward pass without gradients, as a share of a training step.
FORWARD_SHARE = 0.35
SETTLING_IMAGES = 128
"""Training images on which batch norm's statistics are measured afresh after each epoch."""

MeasureLatency = Callable[[Recipe], float | None]
"""Milliseconds, or None for a network that has no ONNX form."""


def step_terms(recipe: Recipe, classes: int, batch_size: int) -> list[float]:
    """What a step's time is linear in. `Speed.step` has a rate for each."""
    work = work_of(recipe, classes)
    per_value = (
        [0.0, work.activations] if recipe.family.slow_activations else [work.activations, 0.0]
    )
    per_image = [work.macs, *per_value, recipe.image_shape.area]
    return [
        *(batch_size * recipe.crop**2 * term for term in per_image),
        work.parameters,
        work.layers,
    ]


def epoch_seconds(speed: Speed, recipe: Recipe, classes: int, train: int, validation: int) -> float:
    """For an epoch over `train` images, and the validation after it."""
    steps, size = batch_shape(recipe.batch_size, train)
    step, uncropped = (
        float(np.dot(speed.step, step_terms(each, classes, size)))
        for each in (recipe, replace(recipe, crop=1.0) if recipe.views else recipe)
    )
    forward_only = validation + min(train, SETTLING_IMAGES)
    return step * steps + uncropped * FORWARD_SHARE * forward_only / size + 0.02


def setup_seconds(speed: Speed, recipe: Recipe, classes: int) -> float:
    """To build the network, load its weights and write its checkpoint."""
    work = work_of(recipe.unfrozen, classes)
    return 0.3 + float(np.dot(speed.setup, [work.parameters, work.layers]))


def nominal_speed(gpu: bool) -> Speed:
    """A typical laptop core or data-centre GPU, for a budget under which no clock is read."""
    scale = 1 / 500 if gpu else 1
    step = tuple(scale * rate for rate in (4e-11, 8e-9, 1.5e-8, 3e-8, 4e-9))
    return Speed("gpu" if gpu else "cpu", (*step, 5e-5), (0.0, 0.0))


def latency_terms(recipe: Recipe, classes: int) -> list[float]:
    """What the latency of one image is linear in."""
    work = work_of(recipe.unfrozen, classes)
    return [work.macs, work.activations * (1 + recipe.family.slow_activations), work.parameters]


def estimate_latency(rates: list[float], recipe: Recipe, classes: int) -> float:
    if recipe.members:
        return sum(estimate_latency(rates, member, classes) for member in recipe.members)
    return float(np.dot(rates, latency_terms(recipe, classes)))
