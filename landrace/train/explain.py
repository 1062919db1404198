"""Grad-CAM: where in an image a classifier found its answer."""

import base64
import io
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from landrace.models.build import Classifier, Ensemble
from landrace.train.augment import to_float

_SIDE = 160
# From cold to hot.
_COLOURS = np.array(
    [(235, 235, 235), (215, 200, 235), (190, 90, 200), (255, 110, 40), (255, 240, 0)]
)


def class_activation(net: Any, pixels: Tensor, label: int) -> Tensor | None:
    """A map from 0 to 1 for one uint8 image, or None. An ensemble's is its first member's."""
    net, image = (
        (net.members[0] if isinstance(net, Ensemble) else net).eval(),
        to_float(pixels[None]),
    )
    if hasattr(net.net, "class_activation"):
        heat = net.net.class_activation(net.normalized(image), label)
    else:
        heat = _grad_cam(net, image, label)
    return None if heat is None else (heat.relu() / heat.max().clamp(min=1e-12)).cpu()


def _grad_cam(net: Classifier, image: Tensor, label: int) -> Tensor | None:
    with torch.no_grad():
        features = net.features(image)
    # A transformer gives tokens, or a map with its channels last.
    if features.ndim != 4 or features.shape[1] <= max(features.shape[2:]):
        return None
    with torch.enable_grad():
        score = net.net.forward_head(features.requires_grad_())[0, label]
        (gradient,) = torch.autograd.grad(score, features)
    return (gradient.mean((2, 3), keepdim=True) * features.detach()).sum(1)[0]


def picture(pixels: Tensor, heat: Tensor | None) -> str:
    """A base64 JPEG of the image, beside a grey copy that is coloured where the map is hot."""
    plain = Image.fromarray(pixels.cpu().numpy()).resize(
        (_SIDE, _SIDE * pixels.shape[0] // pixels.shape[1])
    )
    panels = [np.asarray(plain)]
    if heat is not None:
        weight = np.asarray(Image.fromarray(heat.float().numpy()).resize(plain.size)).clip(0, 1)
        # Equalised, so that a dark photograph shows as much as a bright one.
        grey = 0.35 + 0.65 * np.asarray(ImageOps.equalize(plain.convert("L")))[..., None] / 255
        stops = np.linspace(0, 1, len(_COLOURS))
        tint = np.dstack([np.interp(weight, stops, channel) for channel in _COLOURS.T])
        panels.append((grey * tint).astype(np.uint8))
    file = io.BytesIO()
    Image.fromarray(np.hstack(panels)).save(file, "JPEG", quality=85)
    return base64.b64encode(file.getvalue()).decode()
