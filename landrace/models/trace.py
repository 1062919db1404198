"""Count a network's layers by running it on tensors that hold no data."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from landrace.models.build import build
from landrace.recipes.family import NetworkSpec
from landrace.recipes.layers import Cost, Layer
from landrace.recipes.recipe import Recipe
from landrace.util.errors import InputError


def trace_layers(
    spec: NetworkSpec, classes: int, image_size: int
) -> tuple[tuple[Layer, ...], Cost]:
    """Its convolutions and dense layers, and its whole cost."""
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
        raise InputError(f"{spec.label} cannot take images of {image_size} px.") from None
    parameters = sum(parameter.numel() for parameter in net.parameters())
    depth = sum("downsample" not in layer.name.split(".") for layer in layers)
    return tuple(layers), Cost(parameters, counter.get_total_flops() // 2, depth)
