"""Both papers' augmentations, applied to whole batches with separate draws for each image."""

import math

import torch
from torch import Tensor
from torch.nn import functional

# The extremes at strength 1. Each shrinks in proportion to the strength.
MAX_ROTATION = math.radians(60)
MAX_ZOOM_IN, MAX_ZOOM_OUT = 0.5, 0.2
MAX_STRETCH = MAX_SHEAR = MAX_SHIFT = 0.2
MAX_SATURATION, MAX_HUE, MAX_BRIGHTNESS = 0.4, math.radians(15), 0.3
MAX_NOISE = 0.04

_TO_YIQ = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])


def _matrices(*rows: list[Tensor]) -> Tensor:
    return torch.stack([torch.stack(row, -1) for row in rows], -2)


def draw(count: int, strength: float, generator: torch.Generator) -> Tensor:
    """One row for each image: a 2x3 warp, a 3x3 colour mix and a noise level."""
    draws = torch.rand(13, count, generator=generator) * 2 - 1
    flip_x, flip_y, coin = draws[:3].sign()
    # Warping blurs, and validation images are sharp, so half the images are only flipped.
    bend = strength * (coin > 0)
    turn, zoom, stretch, shear, x, y = draws[3:9] * bend
    saturation, hue, brightness, noise = draws[9:] * strength
    one, zero = torch.ones(count), torch.zeros(count)

    # The warp maps output to input, so a scale under one crops and a scale over one pads.
    scale = 1 + (zoom + bend) * MAX_ZOOM_OUT / 2 + (zoom - bend) * MAX_ZOOM_IN / 2
    aspect = (stretch * MAX_STRETCH).exp()
    cos, sin = (turn * MAX_ROTATION).cos(), (turn * MAX_ROTATION).sin()
    linear = _matrices([cos, -sin], [sin, cos]) @ _matrices(
        [flip_x * scale * aspect, shear * MAX_SHEAR], [zero, flip_y * scale / aspect]
    )
    warp = torch.cat([linear, torch.stack([x, y], -1)[..., None] * MAX_SHIFT], -1)

    chroma = 1 + saturation * MAX_SATURATION
    cos, sin = chroma * (hue * MAX_HUE).cos(), chroma * (hue * MAX_HUE).sin()
    in_yiq = _matrices([one, zero, zero], [zero, cos, -sin], [zero, sin, cos])
    colour = _TO_YIQ.inverse() @ in_yiq @ _TO_YIQ * (1 + brightness * MAX_BRIGHTNESS)[:, None, None]
    return torch.cat([warp.flatten(1), colour.flatten(1), noise.relu()[:, None] * MAX_NOISE], 1)


def to_float(pixels: Tensor) -> Tensor:
    """uint8 (batch, side, side, 3) to the network's input, which is then channels-last."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def augment(pixels: Tensor, draws: Tensor) -> Tensor:
    """Apply rows of `draw` to uint8 images, and return the network's input."""
    count, side = pixels.shape[:2]
    warp = draws[:, :6].view(count, 1, 1, 2, 3)
    steps = (torch.arange(side, device=pixels.device) * 2 + 1) / side - 1
    grid = (warp[..., 0] * steps[:, None] + warp[..., 2]) + warp[..., 1] * steps[:, None, None]
    warped = functional.grid_sample(
        to_float(pixels), grid, padding_mode="reflection", align_corners=False
    )
    noise = torch.randn(count, side * side, 1, device=pixels.device) * draws[:, 15, None, None]
    mixed = torch.baddbmm(noise, warped.flatten(2).mT, draws[:, 6:15].view(count, 3, 3).mT)
    return mixed.clamp_(0, 1).view(count, side, side, 3).permute(0, 3, 1, 2)
