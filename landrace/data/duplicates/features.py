"""What copy detection remembers of each image: a thumbnail and its SIFT features."""

from typing import Any, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

THUMBNAIL = 64
FEATURES = 150
# SIFT runs on the image scaled to this area, so its time does not depend on the camera.
SIFT_SIDE = 128

RECORD = np.dtype(
    [
        ("thumbnail", np.uint8, (THUMBNAIL, THUMBNAIL)),
        ("frame", np.int32, 2),
        ("count", np.int32),
        ("points", np.float32, (FEATURES, 2)),
        ("descriptors", np.uint8, (FEATURES, 128)),
    ]
)
# Mirroring an image reverses a descriptor's rows of cells and its directions.
MIRRORED = np.roll(np.arange(128).reshape(4, 4, 8)[::-1, :, ::-1], 1, axis=2).ravel()

Record = NDArray[Any]

# Images are spread over the cores already.
cv2.setNumThreads(0)


def describe(image: Image.Image) -> Record:
    """An image's `RECORD`, with the strongest features first."""
    grey = image.convert("L")
    scale = SIFT_SIDE / (grey.width * grey.height) ** 0.5
    frame = [min(max(round(side * scale), 16), 4 * SIFT_SIDE) for side in grey.size]
    grey = grey.resize((frame[0], frame[1]), Image.Resampling.BICUBIC)
    record = np.zeros((), RECORD)
    record["frame"] = frame
    record["thumbnail"] = grey.resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR)
    # A low contrast threshold, because a smooth healthy leaf has few strong corners.
    sift = cv2.SIFT.create(FEATURES, contrastThreshold=0.01)
    points, descriptors = sift.detectAndCompute(np.asarray(grey), None)
    if points:
        strongest = np.argsort([-point.response for point in points], kind="stable")[:FEATURES]
        count = record["count"] = len(strongest)
        record["points"][:count] = np.asarray(cv2.KeyPoint.convert(points))[strongest]
        record["descriptors"][:count] = np.sqrt(descriptors[strongest]) * 15
    return record


class Records(Protocol):
    """Records on disk, since those of a large dataset would fill the memory."""

    def record(self, identity: str) -> Record: ...
