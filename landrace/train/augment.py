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
    """uint8 (batch, height, width, 3) to the network's input, which is then channels-last."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def plain_input(batch: Tensor) -> Tensor:
    """The network's input for uint8 images, or for the stored outputs of its frozen layers."""
    return to_float(batch) if batch.dtype == torch.uint8 else batch


def warped(maps: Tensor, draws: Tensor) -> Tensor:
    """Apply the warps of rows of `draw` to images, or to feature maps of them."""
    count, _, height, width = maps.shape
    warp = draws[:, :6].view(count, 1, 1, 2, 3)
    x, y = ((torch.arange(n, device=maps.device) * 2 + 1) / n - 1 for n in (width, height))
    from_x, from_y = warp[..., 0], warp[..., 1]
    if height != width:
        # The grid runs from -1 to 1 on both sides, so a turn would otherwise also shear.
        from_x = torch.stack([from_x[..., 0], from_x[..., 1] * width / height], -1)
        from_y = torch.stack([from_y[..., 0] * height / width, from_y[..., 1]], -1)
    grid = (from_x * x[:, None] + warp[..., 2]) + from_y * y[:, None, None]
    return functional.grid_sample(maps, grid, padding_mode="reflection", align_corners=False)


def augment(pixels: Tensor, draws: Tensor) -> Tensor:
    """Apply rows of `draw` to uint8 images, and return the network's input."""
    count, height, width = pixels.shape[:3]
    moved = warped(to_float(pixels), draws)
    noise = torch.randn(count, height * width, 1, device=pixels.device) * draws[:, 15, None, None]
    mixed = torch.baddbmm(noise, moved.flatten(2).mT, draws[:, 6:15].view(count, 3, 3).mT)
    return mixed.clamp_(0, 1).view(count, height, width, 3).permute(0, 3, 1, 2)
