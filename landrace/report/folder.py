"""A model folder: the recipe, the weights, and how to feed it. Nothing in it is code."""

import json
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

import msgspec
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from landrace.core.errors import InputError, check_format
from landrace.core.seeds import digest
from landrace.core.state import RunState, Training, checkpoint_name, predictions_name

MODEL_FORMAT = 2
RECIPE, WEIGHTS, INFO, SEEN = "recipe.yaml", "weights.safetensors", "model.json", "seen.json"
ONNX, ONNX_INT8, CARD = "model.onnx", "model.int8.onnx", "README.md"
# What a run keeps beside its journal.
MANIFEST, VALIDATION_SAMPLE = "split.json", "validation.npz"
COPIES_PICTURE, REPORT = "copies.jpg", "report.html"
SHARED_REPORT = "report-without-photographs.html"


@dataclass
class Seen:
    """What a model was trained on and chosen by, as hashes that give no image or name away."""

    train: list[str]
    validation: list[str]
    train_groups: list[str] = field(default_factory=list)
    validation_groups: list[str] = field(default_factory=list)
    run: str = ""


@dataclass
class _Preprocessing:
    image_size: Annotated[int, msgspec.Meta(ge=32, le=1024)]


@dataclass
class _Needed:
    classes: Annotated[list[str], msgspec.Meta(min_length=2)]
    temperature: Annotated[float, msgspec.Meta(gt=0)]
    preprocessing: _Preprocessing
    checksums: dict[str, str]


def checksum(content: bytes) -> str:
    return sha256(content).hexdigest()


def write_info(info: dict[str, Any], folder: Path) -> None:
    """Write `model.json`, with a checksum of every other file in the folder."""
    files = sorted(file for file in folder.iterdir() if file.name != INFO)
    info["checksums"] = {file.name: checksum(file.read_bytes()) for file in files}
    (folder / INFO).write_text(json.dumps(info, indent=2) + "\n")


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
    # safetensors' own writer makes a file that only its owner can read.
    (folder / WEIGHTS).write_bytes(save(weights))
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
    (folder / SEEN).write_bytes(msgspec.json.encode(_seen(state, training)))
    write_info(info, folder)
    return info


def _seen(state: RunState, training: Training) -> Seen:
    images = json.loads(state.store.read(MANIFEST))["images"]
    if state.settings.get("folds", 1) > 1:
        # A fold has its own split, of which the run keeps only the test rows.
        predictions = state.store.read(predictions_name(training.id)) if training.test else "{}"
        tested = set(json.loads(predictions).get("rows", []))
        for row, image in enumerate(images):
            image["split"] = "test" if row in tested else "train"
    run, hashes = state.head["id"], dict[str, Any]()
    for split in ("train", "validation"):
        part = [image for image in images if image["split"] == split]
        hashes[split] = sorted({image["identity"] for image in part})
        names = {name for image in part for name in image.get("group_names", [])}
        hashes[f"{split}_groups"] = sorted(digest(run, name) for name in names)
    return Seen(run=run, **hashes)


def write_recipe(training: Training, folder: Path) -> None:
    (folder / RECIPE).write_text(training.replayable_recipe.to_yaml(), encoding="utf-8")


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
        info = msgspec.json.decode((folder / INFO).read_bytes(), type=dict[str, Any])
        if msgspec.convert(info.get("format"), int) == 1:
            info |= {"format": MODEL_FORMAT, "checksums": {}}
        check_format(folder, info["format"], MODEL_FORMAT)
        msgspec.convert(info, _Needed)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise damaged(folder / INFO) from None
    return info


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is missing or damaged. Export the model again.")


def read_checked(folder: Path, name: str, info: dict[str, Any]) -> bytes:
    """A file's content, if it is as it was exported. Format 1 has no checksums."""
    if not (folder / name).is_file():
        raise damaged(folder / name)
    content = (folder / name).read_bytes()
    if name in info["checksums"] and checksum(content) != info["checksums"][name]:
        raise damaged(folder / name)
    return content


def read_seen(folder: Path, info: dict[str, Any]) -> Seen:
    try:
        return msgspec.json.decode(read_checked(folder, SEEN, info), type=Seen)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise damaged(folder / SEEN) from None
