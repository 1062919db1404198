"""Write a whole model folder: to its weights, add what it finds familiar, ONNX and the card."""

import io
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from PIL import Image
from safetensors.torch import save
from torch import nn

from landrace.data.images import Pixels
from landrace.deploy import onnx
from landrace.deploy.folder import (
    CARD,
    FAMILIARITY,
    ONNX,
    ONNX_INT8,
    ModelInfo,
    OnnxFile,
    write_info,
)
from landrace.deploy.module import TorchNetwork
from landrace.deploy.runtime import OnnxNetwork, Outputs
from landrace.deploy.write import write_weights
from landrace.models.familiarity import LEAST_IMAGES, Familiarity
from landrace.models.weights import hub_entry
from landrace.recipes.layers import Shape
from landrace.runs.layout import VALIDATION_SAMPLE
from landrace.runs.predictions import ValidationFeatures
from landrace.runs.records import ModelArtifact, grade_text
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.train.device import compute_type
from landrace.train.testing import features_of
from landrace.util.text import count, render, with_article

_CHECKED_IMAGES, _CHECKED_FOR_A_REGISTRY = 32, 2


def _validation_sample(
    state: RunState, shape: Shape, most: int | None = None
) -> tuple[Pixels, Any]:
    with np.load(io.BytesIO(state.store.read(VALIDATION_SAMPLE))) as sample:
        # They have been resized once, and a second bilinear filter would make them too soft.
        size, sharp = (shape.width, shape.height), Image.Resampling.LANCZOS
        pixels = [
            np.asarray(Image.fromarray(p).resize(size, sharp)) for p in sample["pixels"][:most]
        ]
        return np.stack(pixels), sample["labels"][:most]


def _features(
    state: RunState, training: Training, model: ModelArtifact, net: nn.Module
) -> ValidationFeatures:
    """Those that its test kept, or else those of the validation images that the run keeps."""
    kept = [ValidationFeatures.read(state.store, member) for member in model.members]
    if len(found := list(filter(None, kept))) == len(kept):
        return ValidationFeatures([depth for own in found for depth in own.depths], found[0].groups)
    pixels = torch.from_numpy(_validation_sample(state, training.recipe.image_shape)[0])
    dtype = compute_type(training.recipe.precision, pixels.device)
    return ValidationFeatures(features_of(net, pixels.split(8), dtype), np.arange(len(pixels)))


def _add_familiarity(
    features: ValidationFeatures, network: TorchNetwork, info: ModelInfo, folder: Path
) -> None:
    if len(features.groups) < LEAST_IMAGES:
        info.notes.append(
            f"It cannot tell unfamiliar images, which takes {LEAST_IMAGES} validation images."
        )
        return
    depths, groups = list(map(torch.from_numpy, features.depths)), torch.from_numpy(features.groups)
    network.answering.familiarity = familiarity = Familiarity.fitted(depths, groups)
    (folder / FAMILIARITY).write_bytes(save(familiarity.state_dict()))
    info.familiar_images = len(groups)


def _accuracy(outputs: Outputs, labels: Any) -> float:
    return float((outputs.probabilities.argmax(1) == labels).mean())


def _add_int8(state: RunState, shape: Shape, info: ModelInfo, folder: Path) -> None:
    from landrace.deploy.int8 import quantize

    exported, (pixels, labels) = (folder / ONNX).read_bytes(), _validation_sample(state, shape)
    before = OnnxNetwork(exported)(pixels)
    if not (made := quantize(exported, pixels, labels, before)):
        info.notes.append("There is no int8 file, since it has no layers to quantize.")
        return
    if not made.as_good:
        info.notes.append(f"{ONNX_INT8} changes answers even with most layers in float. Avoid it.")
    (folder / ONNX_INT8).write_bytes(made.content)
    latency = onnx.latency_ms(made.content, shape)
    info.onnx[ONNX_INT8] = OnnxFile(len(made.content), latency, float_layers=made.float_layers)
    for name, outputs in ((ONNX, before), (ONNX_INT8, made.outputs)):
        info.onnx[name].val_accuracy = _accuracy(outputs, labels)
        info.onnx[name].val_images = len(labels)


def _add_onnx(
    network: TorchNetwork, pixels: Pixels, info: ModelInfo, folder: Path, timed: bool
) -> None:
    shape = Shape(*pixels.shape[1:3])
    try:
        exported = onnx.to_onnx(network.answering, shape)
    except onnx.NoOnnxFormError as error:
        info.notes.append(f"{error} The folder works with landrace alone.")
        return
    plain = msgspec.to_builtins(info)
    facts = {name: plain[name] for name in ("classes", "predicts", "grades", "preprocessing")}
    (folder / ONNX).write_bytes(exported := onnx.with_metadata(exported, facts))
    difference = onnx.check_agreement(OnnxNetwork(exported)(pixels, 7), network(pixels))
    latency = onnx.latency_ms(exported, shape) if timed else None
    info.onnx[ONNX] = OnnxFile(len(exported), latency, len(pixels), difference)


def _write_card(training: Training, info: ModelInfo, folder: Path, in_timm: bool) -> None:
    recipe = training.recipe
    description = with_article(training.description)
    one_step = recipe.members or recipe.network.is_probe
    facts = {
        "info": info,
        "recipe": recipe,
        "network": description[0].upper() + description[1:],
        "duration": "" if one_step else f" for {count(info.epochs_trained, 'epoch')}",
        "weights": sorted({hub_entry(n.network.weights) for n in recipe.networks if n.pretrained}),
        "teachers": sorted(map(hub_entry, recipe.teachers)),
        "in_timm": in_timm,
        "grade_text": grade_text(vars(info.test)) if info.test else "",
    }
    (folder / CARD).write_text(render(__package__, "card.md.jinja", **facts), encoding="utf-8")


def write_model_folder(
    state: RunState, training: Training, folder: Path, int8: bool = False, brief: bool = False
) -> ModelInfo:
    """A `brief` one is for a registry: a search waits for it, so it is hardly checked or timed."""
    (info, model), recipe = write_weights(state, training, folder), training.recipe
    network = TorchNetwork(recipe, folder, info, gpu=False)
    _add_familiarity(_features(state, training, model, network.net), network, info, folder)
    checked = _CHECKED_FOR_A_REGISTRY if brief else _CHECKED_IMAGES
    pixels, _ = _validation_sample(state, recipe.image_shape, checked)
    _add_onnx(network, pixels, info, folder, timed=not brief)
    if int8 and info.onnx:
        _add_int8(state, recipe.image_shape, info, folder)
    if in_timm := bool(recipe.network.in_timm()) and not brief:
        from landrace.deploy.for_timm import write_timm_files

        write_timm_files(recipe, info, folder)
    _write_card(training, info, folder, in_timm)
    write_info(info, folder)
    return info
