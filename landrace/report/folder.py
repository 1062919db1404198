"""A model folder: the recipe, the weights, and how to feed it. Nothing in it is code."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from landrace.core.errors import InputError, check_format
from landrace.core.state import RunState, Training, checkpoint_name, predictions_name

MODEL_FORMAT = 1
RECIPE, WEIGHTS, INFO, SEEN = "recipe.yaml", "weights.safetensors", "model.json", "seen.json"
ONNX, ONNX_INT8, CARD = "model.onnx", "model.int8.onnx", "README.md"
# What a run keeps beside its journal.
MANIFEST, VALIDATION_SAMPLE = "split.json", "validation.npz"
COPIES_PICTURE, REPORT = "copies.jpg", "report.html"


def write_model_folder(state: RunState, training: Training, folder: Path) -> dict[str, Any]:
    """Write all but the ONNX file and the card, without importing torch. Returns `model.json`."""
    try:
        with state.store.local(checkpoint_name(training.id)) as path, safe_open(path, "np") as file:
            names = [name for name in file.keys() if name.startswith("model/")]  # noqa: SIM118
            weights = {name.removeprefix("model/"): file.get_tensor(name) for name in names}
            history = json.loads(file.metadata()["history"])
    except (FileNotFoundError, SafetensorError):
        raise InputError(
            f"The weights of {training.id} are not in {state.store}: they were cleaned away or "
            f"lost. Export it with --recipe-only, and retrain it with `landrace train`."
        ) from None
    save_file(weights, folder / WEIGHTS)
    write_recipe(training, folder)
    info = {
        "format": MODEL_FORMAT,
        "classes": state.classes,
        "preprocessing": {
            "image_size": training.recipe.image_size,
            "resize": "the whole upright RGB image, stretched to a square, bilinear (Pillow)",
            "input": "float32 from 0 to 1, shaped (batch, 3, image_size, image_size)",
        },
        "temperature": history[-1]["temperature"],
        "run": state.head["id"],
        "candidate": training.id,
        "data": {key: state.head["data"][key] for key in ("name", "fingerprint")},
        "epochs_trained": len(history),
        "validation": {name[4:]: v for name, v in history[-1].items() if name.startswith("val_")},
        "test": training.test if len(history) == training.epochs else None,
        "versions": state.start["versions"],
    }
    (folder / INFO).write_text(json.dumps(info, indent=2) + "\n")
    (folder / SEEN).write_text(json.dumps(_seen(state, training)))
    return info


def _seen(state: RunState, training: Training) -> dict[str, list[str]]:
    images = json.loads(state.store.read(MANIFEST))["images"]
    if state.settings.get("folds", 1) > 1:
        # A fold has its own split, of which the run keeps only the test rows.
        predictions = state.store.read(predictions_name(training.id)) if training.test else "{}"
        tested = set(json.loads(predictions).get("rows", []))
        for row, image in enumerate(images):
            image["split"] = "test" if row in tested else "train"
    return {
        split: sorted({image["identity"] for image in images if image["split"] == split})
        for split in ("train", "validation")
    }


def write_recipe(training: Training, folder: Path) -> None:
    recipe = replace(training.recipe, threads=training.threads)
    (folder / RECIPE).write_text(recipe.to_yaml(), encoding="utf-8")


def read_info(folder: Path) -> dict[str, Any]:
    if not (folder / INFO).is_file():
        is_run = (folder / "journal").is_dir()
        hint = (
            f"Export it first: landrace export {folder} --to DIR"
            if is_run
            else f"It has no {INFO}."
        )
        raise InputError(f"{folder} is not a model folder. {hint}")
    try:
        info = dict(json.loads((folder / INFO).read_bytes()))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{folder / INFO} is damaged. Export the model again.") from None
    check_format(folder, info.get("format"), MODEL_FORMAT)
    return info
