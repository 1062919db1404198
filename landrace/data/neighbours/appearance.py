"""A short description of an image's colours and layout, which needs no pretrained weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

LEVELS, HISTOGRAM, LAYOUT = slice(0, 108), slice(108, 684), slice(684, 780)
"""The parts of an appearance. The first two are of colour, and none changes if the leaf turns."""
_SIDE = 48
_QUANTILES = np.linspace(0.04, 0.96, 12)

Array = NDArray[Any]


def _levels(values: Array) -> Array:
    ordered = np.sort(values.reshape(-1, 3).T)
    return ordered[:, (_QUANTILES * ordered.shape[1]).astype(int)].ravel()


def appearance(image: Image.Image) -> NDArray[np.float16]:
    import cv2

    small = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BOX, reducing_gap=1))
    bytes_lab = cv2.cvtColor(small, cv2.COLOR_RGB2Lab)
    lab = bytes_lab.astype(np.float32)
    texture = np.log(np.abs(cv2.Laplacian(lab, -1))[8:40, 8:40] + 1)
    parts = [_levels(lab), _levels(lab[12:36, 12:36]), _levels(texture)]
    counts = cv2.calcHist([bytes_lab], [0, 1, 2], None, [4, 12, 12], [0, 256, 92, 164, 104, 188])
    parts.append(np.sqrt(counts.ravel()) / _SIDE)
    for channel in (lab[..., 0], np.hypot(lab[..., 1] - 128, lab[..., 2] - 128)):
        smooth = cv2.GaussianBlur((channel - channel.mean()) / (channel.std() + 1), (0, 0), 1.2)
        rings = cv2.warpPolar(smooth, (8, 32), (23.5, 23.5), 23, cv2.INTER_LINEAR)
        waves = np.fft.rfft(rings, axis=0)[:6] / 32
        parts += [waves[0].real, np.abs(waves[1:]).ravel()]
    return np.concatenate(parts).astype(np.float16)
