"""Run an ONNX file. It needs no torch."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from landrace.data.images import Pixels

INPUT, OUTPUTS = "images", ("probabilities", "familiar")


class Outputs(NamedTuple):
    """For a batch of images."""

    probabilities: NDArray[np.float32]
    familiar: NDArray[np.bool_] | None = None


def as_input(pixels: Pixels) -> dict[str, NDArray[np.float32]]:
    images = pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")
    return {INPUT: np.divide(images, np.float32(255), out=images)}


class OnnxNetwork:
    """Call it with uint8 images shaped (count, height, width, 3)."""

    def __init__(self, model: bytes | Path, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        self.session: Any = onnxruntime.InferenceSession(
            model, options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, pixels: Pixels, batch: int = 4) -> Outputs:
        starts = range(0, len(pixels), batch)
        parts = [self.session.run(None, as_input(pixels[at : at + batch])) for at in starts]
        return Outputs(*map(np.concatenate, zip(*parts, strict=True)))
