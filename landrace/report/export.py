"""Export a candidate as a model folder, checked before anything is put in place."""

import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from landrace.core.errors import InputError, suggest
from landrace.core.state import RunState, Training
from landrace.core.store import Store
from landrace.data.images import Pixels, to_square
from landrace.report import folder as names
from landrace.report.folder import write_info, write_model_folder, write_recipe
from landrace.report.target import check_target, install

_CHECKED_IMAGES = 32


def choose(state: RunState, family: str | None, candidate: str | None) -> Training:
    if family and candidate:
        raise InputError("Give --family or --candidate, not both.")
    if candidate:
        return state.find(candidate)
    if state.head["command"] == "train":
        return state.with_role("candidate")[0]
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
    return state.champions[family] if family else state.winner


def _validation_sample(state: RunState, side: int) -> tuple[Pixels, Any]:
    with np.load(io.BytesIO(state.store.read(names.VALIDATION_SAMPLE))) as sample:
        pixels = [to_square(Image.fromarray(image), side) for image in sample["pixels"]]
        return np.stack(pixels), sample["labels"]


def _add_onnx(state: RunState, folder: Path, int8: bool) -> dict[str, Any]:
    from landrace.report import onnx
    from landrace.report.model import Model

    model = Model(folder, gpu=False)
    side = model.recipe.image_size
    pixels, labels = _validation_sample(state, side)
    try:
        exported = onnx.to_onnx(model.net, side, model.info["temperature"])
    except onnx.NoOnnxFormError as error:
        return {"onnx": {}, "notes": [f"{error} The folder works with landrace alone."]}
    checked = pixels[:_CHECKED_IMAGES]
    difference = onnx.check_agreement(exported, checked, model.probabilities(checked))
    files = {names.ONNX: exported}
    if int8:
        files[names.ONNX_INT8] = onnx.quantize(exported, pixels)
    facts: dict[str, Any] = {}
    for name, content in files.items():
        (folder / name).write_bytes(content)
        facts[name] = {"bytes": len(content), "latency_ms": onnx.latency_ms(content, side)}
        if int8:
            accuracy = (onnx.run_onnx(content, pixels).argmax(1) == labels).mean()
            facts[name] |= {"val_accuracy": float(accuracy), "val_images": len(labels)}
    facts[names.ONNX] |= {"checked_images": len(checked), "largest_difference": difference}
    return {"onnx": facts, "notes": []}


def _write_card(training: Training, info: dict[str, Any], folder: Path) -> None:
    from landrace.models.weights import hub_entry
    from landrace.report.templating import render
    from landrace.report.words import network_words, with_interval

    recipe = training.recipe
    card = render(
        "card.md.jinja",
        info=info,
        recipe=recipe,
        network=network_words(training),
        with_interval=with_interval,
        weights=hub_entry(recipe.network.weights) if recipe.pretrained else None,
    )
    (folder / names.CARD).write_text(card, encoding="utf-8")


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
        info: dict[str, Any] = {"candidate": training.id}
        if recipe_only:
            write_recipe(training, folder)
        else:
            info = write_model_folder(state, training, folder)
            info |= _add_onnx(state, folder, int8)
            _write_card(training, info, folder)
            write_info(info, folder)
        kept = install(folder, target)
    return info | {"notes": info.get("notes", []) + kept}
