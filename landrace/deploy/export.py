"""Export a candidate as a model folder, checked before anything is put in place."""

import io
import tempfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from landrace.data.images import Pixels, resized
from landrace.deploy.folder import CARD, ONNX, ONNX_INT8, ModelInfo, OnnxFile, write_info
from landrace.deploy.target import check_target, install
from landrace.deploy.write import write_model_folder, write_recipe
from landrace.models.weights import hub_entry
from landrace.recipes.layers import Shape
from landrace.runs.layout import VALIDATION_SAMPLE
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.util.errors import InputError, suggest
from landrace.util.store import Store
from landrace.util.text import count, render, with_article

_CHECKED_IMAGES = 32


def choose_export(
    state: RunState, family: str | None, candidate: str | None, single: bool
) -> Training:
    """What the user asked for, which by default is the winner."""
    if sum(map(bool, (family, candidate, single))) > 1:
        raise InputError("Give only one of --family, --candidate and --single.")
    if candidate:
        return state.find(candidate)
    if state.head.command == "train" and state.candidates:
        return state.candidates[0]
    if not state.winner:
        best = next(iter(state.ranked(family)), None)
        hint = f", or export the best so far with --candidate {best.id}" if best else ""
        raise InputError(
            f"{state.store} has no champion yet. Finish the search with --finish{hint}."
        )
    if family and family not in state.champions:
        raise InputError(
            f"{state.store} has no {family} champion. {suggest(family, state.champions)}"
        )
    return state.champions[family] if family else (single and state.best_single) or state.winner


def _validation_sample(state: RunState, shape: Shape) -> tuple[Pixels, Any]:
    with np.load(io.BytesIO(state.store.read(VALIDATION_SAMPLE))) as sample:
        pixels = [resized(Image.fromarray(image), shape) for image in sample["pixels"]]
        return np.stack(pixels), sample["labels"]


def _add_onnx(state: RunState, info: ModelInfo, folder: Path, int8: bool) -> None:
    """Write the ONNX files, and put what was measured of them in `info`."""
    from landrace.deploy import onnx
    from landrace.deploy.model import Model

    model = Model(folder, gpu=False)
    shape = model.recipe.image_shape
    try:
        exported = onnx.to_onnx(model.net, shape, info.temperature)
    except onnx.NoOnnxFormError as error:
        info.notes.append(f"{error} The folder works with landrace alone.")
        return
    pixels, labels = _validation_sample(state, shape)
    checked = pixels[:_CHECKED_IMAGES]
    difference = onnx.check_agreement(exported, checked, model.probabilities(checked))
    files = {ONNX: exported} | ({ONNX_INT8: onnx.quantize(exported, pixels)} if int8 else {})
    for name, content in files.items():
        (folder / name).write_bytes(content)
        facts = info.onnx[name] = OnnxFile(len(content), onnx.latency_ms(content, shape))
        if int8:
            facts.val_accuracy = float((onnx.run_onnx(content, pixels).argmax(1) == labels).mean())
            facts.val_images = len(labels)
    info.onnx[ONNX].checked_images, info.onnx[ONNX].largest_difference = len(checked), difference


def _write_card(training: Training, info: ModelInfo, folder: Path) -> None:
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
    }
    (folder / CARD).write_text(render(__package__, "card.md.jinja", **facts), encoding="utf-8")


def export(
    state: RunState,
    training: Training,
    target: Store,
    int8: bool = False,
    recipe_only: bool = False,
) -> dict[str, Any]:
    """Returns the content of `model.json`."""
    check_target(None if recipe_only else state, target)
    if training.val_score is None and not recipe_only:
        raise InputError(
            f"{training.id} has no weights: {training.failure or 'it has not run yet'}."
        )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if recipe_only:
            write_recipe(training, folder)
            return {"candidate": training.id, "notes": install(folder, target)}
        info = write_model_folder(state, training, folder)
        _add_onnx(state, info, folder, int8)
        _write_card(training, info, folder)
        write_info(info, folder)
        info.notes += install(folder, target)
    return dict(msgspec.to_builtins(info))
