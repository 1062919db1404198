"""Parameters, multiply-accumulates and the work of a training step, for any recipe."""

from dataclasses import astuple, dataclass
from functools import lru_cache
from importlib import import_module
from typing import cast

from landrace.recipes.families import FAMILIES
from landrace.recipes.family import NetworkSpec
from landrace.recipes.layers import Cost, Layer, Shape
from landrace.recipes.recipe import Recipe


@dataclass(frozen=True)
class Work:
    """What a training step's time depends on. A frozen layer counts only forwards, if at all."""

    macs: float
    activations: float
    parameters: float
    layers: float


# A frozen layer runs only forwards, which is about this share of a training step.
_FROZEN_SHARE = 0.3


@lru_cache(maxsize=256)
def _layers_and_cost(
    spec: NetworkSpec, classes: int, shape: Shape
) -> tuple[tuple[Layer, ...], Cost]:
    if (counted := spec.layers(classes, shape)) is None:
        # Named and not imported, since it needs torch.
        count = import_module(FAMILIES[spec.family].counter).count_layers
        return cast(tuple[tuple[Layer, ...], Cost], count(spec, classes, shape))
    layers = tuple(counted)
    # Shortcuts are not counted as depth, as in the names ResNet-50 and ResNet197.
    depth = sum(not layer.name.endswith("downsample") for layer in layers)
    parameters, macs = sum(each.parameters for each in layers), sum(each.macs for each in layers)
    return layers, Cost(parameters, macs, depth)


def layers_of(recipe: Recipe, classes: int) -> tuple[Layer, ...]:
    if recipe.members:
        return tuple(layer for member in recipe.members for layer in layers_of(member, classes))
    return _layers_and_cost(recipe.network, classes, recipe.image_shape)[0]


@lru_cache(maxsize=4096)
def _totals(
    spec: NetworkSpec, classes: int, shape: Shape, frozen_stages: int, stored: bool
) -> tuple[Cost, Work]:
    layers, cost = _layers_and_cost(spec, classes, shape)
    macs = activations = parameters = count = 0.0
    for layer in layers:
        share = 1.0 if layer.stage > frozen_stages else 0.0 if stored else _FROZEN_SHARE
        macs += share * layer.macs
        activations += share * layer.activations
        parameters += share * layer.parameters
        count += share
    return cost, Work(macs, activations, parameters, count)


def cost_of(recipe: Recipe, classes: int) -> Cost:
    """An ensemble costs as much as all its members."""
    if recipe.members:
        costs = (astuple(cost_of(member, classes)) for member in recipe.members)
        return Cost(*map(sum, zip(*costs, strict=True)))
    return _totals(recipe.network, classes, recipe.image_shape, 0, False)[0]


def work_of(recipe: Recipe, classes: int) -> Work:
    frozen = recipe.frozen_stages, bool(recipe.views)
    return _totals(recipe.network, classes, recipe.image_shape, *frozen)[1]


def view_bytes(recipe: Recipe, classes: int) -> int:
    """At most, of one image's stored output of the frozen stages, in bfloat16."""
    frozen = [layer for layer in layers_of(recipe, classes) if layer.stage <= recipe.frozen_stages]
    return 2 * frozen[-1].activations
