"""ONNX: export, the check against PyTorch, int8, and latency."""

import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from landrace.data.images import Pixels
from landrace.models.build import build
from landrace.models.speed import latency_terms
from landrace.recipes.families.pddnet import PddNetSpec
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.train.timing import fit_rates
from landrace.util.errors import LandraceError, last_line

INPUT, OUTPUT = "images", "probabilities"
TOLERANCE = 1e-3
_LATENCY_RUNS, _LATENCY_SECONDS = 30, 0.5
_CALIBRATION_IMAGES = 64


class NoOnnxFormError(LandraceError):
    """Neither exporter gives a file that ONNX Runtime can run."""


class _Calibrated(nn.Module):
    def __init__(self, net: nn.Module, temperature: float) -> None:
        super().__init__()
        self.net, self.temperature = net, temperature

    def forward(self, images: Tensor) -> Tensor:
        probabilities: Tensor = (self.net(images) / self.temperature).softmax(1)
        return probabilities


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        # The tracing exporter prints a graph that it fails on, from C++ and to standard output.
        with warnings.catch_warnings(), patch.object(torch._C, "_jit_onnx_log", create=True):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def to_onnx(net: nn.Module, shape: Shape, temperature: float = 1.0) -> bytes:
    """One file with a free batch size, from the network's input to calibrated probabilities."""
    model, example = (
        _Calibrated(net, temperature).eval(),
        (torch.zeros(2, 3, *shape),),
    )
    names: dict[str, Any] = {"input_names": [INPUT], "output_names": [OUTPUT]}
    file: Any = io.BytesIO()
    with _quietly():
        # The tracing exporter takes a second where the newer one can take a minute, but it
        # lacks a few operators of timm's models.
        with suppress(Exception):
            axes = {INPUT: {0: "batch"}, OUTPUT: {0: "batch"}}
            torch.onnx.export(
                model, example, file, dynamic_axes=axes, opset_version=17, dynamo=False, **names
            )
            return _runnable(bytes(file.getvalue()), shape)
        try:
            program: Any = torch.onnx.export(
                model, example, dynamic_shapes=({0: "batch"},), verbose=False, **names
            )
            for node in program.model.graph.all_nodes():
                # These are stack traces, with the paths of this machine.
                node.metadata_props.clear()
            return _runnable(bytes(program.model_proto.SerializeToString()), shape)
        except Exception as error:  # The exporters and ONNX Runtime share no class of error.
            cause = last_line(error).rstrip(".")[:200]
            raise NoOnnxFormError(f"This network has no ONNX form: {cause}.") from None


def _runnable(model: bytes, shape: Shape) -> bytes:
    _session(model, threads=1).run(None, _as_input(np.zeros((1, *shape, 3), np.uint8)))
    return model


def _session(model: bytes, threads: int = 0) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _as_input(pixels: Pixels) -> dict[str, NDArray[np.float32]]:
    return {INPUT: pixels.transpose(0, 3, 1, 2).astype(np.float32) / np.float32(255)}


def run_onnx(model: bytes, pixels: Pixels) -> NDArray[np.float32]:
    session, starts = _session(model), range(0, len(pixels), 7)
    return np.concatenate([session.run(None, _as_input(pixels[at : at + 7]))[0] for at in starts])


def check_agreement(model: bytes, pixels: Pixels, expected: NDArray[np.float32]) -> float:
    """The largest difference from PyTorch's probabilities, which must be within the tolerance."""
    difference = float(np.abs(run_onnx(model, pixels) - expected).max())
    if not difference <= TOLERANCE:
        raise LandraceError(
            f"ONNX and PyTorch disagree on the validation images, by up to {difference:.2g} in "
            "probability, so nothing was exported."
        )
    return difference


def latency_ms(model: bytes, shape: Shape) -> float:
    """At batch one on one thread. The quickest run counts, since other work only slows one."""
    session, times = _session(model, threads=1), list[float]()
    image = _as_input(np.full((1, *shape, 3), 128, np.uint8))
    while len(times) < 4 or (len(times) < _LATENCY_RUNS and sum(times) < _LATENCY_SECONDS):
        started = perf_counter()
        session.run(None, image)
        times.append(perf_counter() - started)
    return 1000 * min(times)


@lru_cache(maxsize=1024)
def _latency_of(recipe: Recipe, classes: int) -> float | None:
    net, shape = build(recipe, classes), recipe.image_shape
    for module in net.modules():
        if isinstance(module, nn.BatchNorm2d):
            # Untrained blocks have zero weights, which the exporter would store only once.
            nn.init.uniform_(module.weight, 0.1, 0.2)
    try:
        return latency_ms(to_onnx(net, shape), shape)
    except NoOnnxFormError:
        return None


def measure_latency(recipe: Recipe, classes: int) -> float | None:
    """None for a network that has no ONNX form. An ensemble's is the sum of its members'."""
    if recipe.members:
        latencies = [measure_latency(member, classes) for member in recipe.members]
        return sum(filter(None, latencies)) if all(latencies) else None
    bare = Recipe(recipe.network, image_size=recipe.image_size, aspect_ratio=recipe.aspect_ratio)
    return _latency_of(bare, classes)


def measure_latency_rates(classes: int) -> list[float]:
    """Time three small networks, for `estimate_latency`."""
    recipes = [
        Recipe(ResNetSpec(depths=(1, 1, 1, 1)), image_size=64),
        Recipe(ResNetSpec(width=0.5), image_size=192),
        Recipe(PddNetSpec(width=0.25, batch_norm=True), image_size=128),
    ]
    terms = [latency_terms(recipe, classes) for recipe in recipes]
    return fit_rates(terms, [measure_latency(p, classes) or 0 for p in recipes], [2e-8, 3e-7, 1e-7])


def quantize(model: bytes, pixels: Pixels) -> bytes:
    """Static int8 convolutions, with ranges calibrated on the given images."""
    from onnxruntime import quantization

    batches = iter(map(_as_input, pixels[:_CALIBRATION_IMAGES, None]))

    class Images(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(batches, None)

    with _quietly(), tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        source.write_bytes(model)
        quantization.quantize_static(
            source,
            target,
            Images(),
            per_channel=True,
            # Processors without VNNI overflow on full eight-bit weights.
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Relu", "Add", "MaxPool"],
        )
        return target.read_bytes()
