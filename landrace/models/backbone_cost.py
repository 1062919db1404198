"""A backbone's cost. Each model is traced once for a shape, and any part of it is then a sum."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from landrace.models.backbone import pooled, pretrained_blocks
from landrace.models.trace import trace
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.layers import POINT, Cost, Layer, Shape
from landrace.util.errors import InputError


class _Block(NamedTuple):
    layers: list[Layer]
    macs: int
    parameters: int
    features: int
    """The width of its pooled output."""


@lru_cache(maxsize=64)
def _blocks(model: str, shape: Shape) -> list[_Block]:
    with torch.device("meta"):
        body, blocks = pretrained_blocks(model, shape, None)
        outputs, counted = [torch.zeros(1, 3, *shape)], []
    body.eval()
    for depth, block in enumerate(blocks, 1):
        layers, macs = trace(block, partial(_run, block, outputs), depth)
        named = [replace(layer, name=f"block{depth}.{layer.name}") for layer in layers]
        parameters = sum(parameter.numel() for parameter in block.parameters())
        if depth == 1 and block is not body:
            # A transformer's class token and positions.
            parameters += sum(parameter.numel() for parameter in body.parameters(recurse=False))
        counted.append(_Block(named, macs, parameters, pooled(outputs[-1]).shape[1]))
    return counted


def _run(block: nn.Module, outputs: list[Tensor]) -> None:
    outputs.append(block(outputs[-1]))


def count_layers(spec: BackboneSpec, classes: int, shape: Shape) -> tuple[tuple[Layer, ...], Cost]:
    """A layer's stage is the number of its block."""
    try:
        kept = _blocks(spec.model, shape)[: spec.kept_blocks]
    except (RuntimeError, AssertionError, TypeError):
        raise InputError(f"{spec.model} cannot take images of {shape}.") from None
    features = sum(kept[depth - 1].features for depth in spec.head_depths)
    head = Layer("fc", spec.kept_blocks + 1, features, classes, 1, POINT, False)
    layers = (*(layer for block in kept for layer in block.layers), head)
    parameters = sum(block.parameters for block in kept) + head.parameters
    return layers, Cost(parameters, sum(block.macs for block in kept) + head.macs, len(layers))
