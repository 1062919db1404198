"""Parameters, multiply-accumulates and the work of a training step, for any recipe."""

from dataclasses import dataclass
from functools import lru_cache

from landrace.core.errors import InputError
from landrace.core.recipe import Recipe
from landrace.core.specs import Cost, Layer, Spec, TimmSpec, spec_layers


@dataclass(frozen=True)
class Work:
    """What a training step's time depends on. A frozen layer counts only its forward pass."""

    macs: float
    activations: float
    parameters: float
    layers: float


@lru_cache(maxsize=256)
def _traced(spec: TimmSpec, classes: int, image_size: int) -> tuple[tuple[Layer, ...], Cost]:
    import torch
    from torch import nn
    from torch.utils.flop_counter import FlopCounterMode

    from landrace.models.build import build

    with torch.device("meta"):
        net = build(Recipe(spec, image_size=image_size), classes).eval()
    names = {module: name.removeprefix("net.") for name, module in net.named_modules()}
    layers = []

    def note(module: nn.Module, inputs: object, output: torch.Tensor) -> None:
        outputs, fan_in, *kernel = module.get_parameter("weight").shape
        side = round((output.numel() / outputs) ** 0.5)
        layers.append(Layer(names[module], 6, fan_in, outputs, max([1, *kernel]), side, False))

    for module in names:
        if isinstance(module, nn.Conv2d | nn.Linear):
            module.register_forward_hook(note)
    try:
        with FlopCounterMode(display=False) as counter:
            net(torch.zeros(1, 3, image_size, image_size, device="meta"))
    except (RuntimeError, AssertionError):
        raise InputError(f"{spec.name} cannot take images of {image_size} px.") from None
    parameters = sum(parameter.numel() for parameter in net.parameters())
    return tuple(layers), Cost(parameters, counter.get_total_flops() // 2, len(layers))


def layers_of(spec: Spec, classes: int, image_size: int) -> tuple[Layer, ...]:
    if isinstance(spec, TimmSpec):
        return _traced(spec, classes, image_size)[0]
    return spec_layers(spec, classes, image_size)


@lru_cache(maxsize=4096)
def _totals(spec: Spec, classes: int, image_size: int, frozen_stages: int) -> tuple[Cost, Work]:
    layers = layers_of(spec, classes, image_size)
    parameters = macs = 0
    step_macs = activations = trained = count = 0.0
    for layer in layers:
        share = 1.0 if layer.stage > frozen_stages else 0.3
        parameters += layer.parameters
        macs += layer.macs
        step_macs += share * layer.macs
        activations += share * layer.activations
        trained += share * layer.parameters
        count += share
    # Shortcuts are not counted as depth, as in the names ResNet-50 and ResNet197.
    depth = sum(not layer.name.endswith("downsample") for layer in layers)
    cost = Cost(parameters, macs, depth)
    if isinstance(spec, TimmSpec):
        traced = _traced(spec, classes, image_size)[1]
        depth -= sum(".downsample." in layer.name for layer in layers)
        cost = Cost(traced.parameters, traced.macs, depth)
    return cost, Work(step_macs, activations, trained, count)


def cost_of(recipe: Recipe, classes: int) -> Cost:
    return _totals(recipe.network, classes, recipe.image_size, recipe.frozen_stages)[0]


def work_of(recipe: Recipe, classes: int) -> Work:
    return _totals(recipe.network, classes, recipe.image_size, recipe.frozen_stages)[1]
