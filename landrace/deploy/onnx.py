"""ONNX: export, the check against PyTorch, and latency."""

import io
import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import nn

from landrace.deploy.runtime import INPUT, OUTPUTS, OnnxNetwork, Outputs, as_input
from landrace.models.build import build
from landrace.models.familiarity import Answering
from landrace.models.speed import latency_terms
from landrace.recipes.families.pddnet import PddNetSpec
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.train.timing import fit_rates
from landrace.util.errors import LandraceError, last_line

TOLERANCE = 1e-3
_LATENCY_RUNS, _LATENCY_SECONDS = 30, 0.5


class NoOnnxFormError(LandraceError):
    """Neither exporter gives a file that ONNX Runtime can run."""


@contextmanager
def quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        # The tracing exporter prints a graph that it fails on, from C++ and to standard output.
        with warnings.catch_warnings(), patch.object(torch._C, "_jit_onnx_log", create=True):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def to_onnx(model: Answering, shape: Shape) -> bytes:
    """One file with a free batch size."""
    example, outputs = (torch.zeros(2, 3, *shape),), OUTPUTS[: 1 + bool(model.eval().familiarity)]
    names: dict[str, Any] = {"input_names": [INPUT], "output_names": list(outputs)}
    file: Any = io.BytesIO()
    with quietly():
        # The tracing exporter takes a second where the newer one can take a minute, but it
        # lacks a few operators of timm's models.
        with suppress(Exception):
            axes = {name: {0: "batch"} for name in (INPUT, *outputs)}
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
    OnnxNetwork(model, threads=1)(np.zeros((1, *shape, 3), np.uint8))
    return model


def with_metadata(model: bytes, facts: Mapping[str, Any]) -> bytes:
    """Each fact as JSON. Protocol buffers that follow each other are read as one."""
    from onnx import ModelProto, helper

    helper.set_model_props(extra := ModelProto(), {k: json.dumps(v) for k, v in facts.items()})
    return model + bytes(extra.SerializeToString())


def check_agreement(found: Outputs, expected: Outputs) -> float:
    """The largest difference from PyTorch's probabilities, which must be within the tolerance."""
    difference = float(np.abs(found.probabilities - expected.probabilities).max())
    if not difference <= TOLERANCE:
        raise LandraceError(
            f"ONNX and PyTorch disagree on the validation images, by up to {difference:.2g} in "
            "probability, so nothing was exported."
        )
    return difference


def latency_ms(model: bytes, shape: Shape) -> float:
    """At batch one on one thread. The quickest run counts, since other work only slows one."""
    session, times = OnnxNetwork(model, threads=1).session, list[float]()
    image = as_input(np.full((1, *shape, 3), 128, np.uint8))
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
        return latency_ms(to_onnx(Answering(net), shape), shape)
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
