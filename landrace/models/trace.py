"""Count a network's layers by running it on tensors that hold no data."""

from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from landrace.recipes.families import FAMILIES
from landrace.recipes.family import NetworkSpec
from landrace.recipes.layers import Cost, Layer, Shape
from landrace.util.errors import InputError


def trace(module: nn.Module, run: Callable[[], object], stage: int) -> tuple[list[Layer], int]:
    """The convolutions and dense layers of `module` that `run` calls, and all its MACs."""
    names, layers = {part: name for name, part in module.named_modules()}, []

    def note(part: nn.Module, inputs: object, output: Tensor) -> None:
        outputs, fan_in, *kernel = part.get_parameter("weight").shape
        shape = Shape(*output.shape[2:]) if kernel else Shape(1, output.numel() // outputs)
        layers.append(Layer(names[part], stage, fan_in, outputs, max([1, *kernel]), shape, False))

    with ExitStack() as stack:
        for part in (part for part in names if isinstance(part, nn.Conv2d | nn.Linear)):
            stack.callback(part.register_forward_hook(note).remove)
        counter = stack.enter_context(FlopCounterMode(display=False))
        run()
    return layers, counter.get_total_flops() // 2


def count_layers(spec: NetworkSpec, classes: int, shape: Shape) -> tuple[tuple[Layer, ...], Cost]:
    """Its convolutions and dense layers, and its whole cost."""
    builder = import_module(FAMILIES[spec.family].builder).build_network
    try:
        with torch.device("meta"):
            net, images = builder(spec, classes, shape, None).eval(), torch.zeros(1, 3, *shape)
        layers, macs = trace(net, lambda: net.forward_head(net.forward_features(images)), stage=6)
    except (RuntimeError, AssertionError, TypeError):
        raise InputError(f"{spec.label} cannot take images of {shape}.") from None
    parameters = sum(parameter.numel() for parameter in net.parameters())
    depth = sum("downsample" not in layer.name.split(".") for layer in layers)
    return tuple(layers), Cost(parameters, macs, depth)
