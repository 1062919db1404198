"""Write a training's recipe and weights as a model folder, without importing torch."""

from pathlib import Path
from typing import Any

import msgspec
from safetensors.numpy import save

from landrace.data.sources.listing import TEST, TRAIN, VALIDATION
from landrace.deploy.folder import (
    MODEL_FORMAT,
    RECIPE,
    SEEN,
    WEIGHTS,
    ModelInfo,
    Preprocessing,
    Seen,
    TrainingData,
    ValidationScores,
    write_info,
)
from landrace.runs.checkpoints import load_latest
from landrace.runs.manifest import Manifest
from landrace.runs.predictions import Predictions
from landrace.runs.records import Checkpoint, ModelArtifact
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.util.errors import InputError
from landrace.util.seeds import digest


def write_recipe(training: Training, folder: Path) -> None:
    (folder / RECIPE).write_text(training.replayable_recipe.to_yaml(), encoding="utf-8")


def _splits(state: RunState, training: Training, manifest: Manifest) -> list[str | None]:
    """The split of each image, for this training."""
    if state.head.folds == 1:
        return [image.split for image in manifest.images]
    if manifest.folds:
        return manifest.folds[training.fold]
    # Of a fold's own split, format 1 kept only the test rows.
    tested = (
        set(Predictions.read(state.store, training.predictions_file).rows) if training.test else ()
    )
    return [TEST if row in tested else TRAIN for row in range(len(manifest.images))]


def _seen(state: RunState, training: Training) -> Seen:
    manifest, hashes = Manifest.read(state.store), dict[str, Any]()
    placed = list(zip(manifest.images, _splits(state, training, manifest), strict=True))
    for split in (TRAIN, VALIDATION):
        part = [image for image, own in placed if own == split]
        hashes[split] = sorted({image.identity for image in part})
        names = {name for image in part for name in image.group_names or ()}
        hashes[f"{split}_groups"] = sorted(digest(state.head.id, name) for name in names)
    return Seen(run=state.head.id, **hashes)


def write_model_folder(state: RunState, training: Training, folder: Path) -> ModelInfo:
    """Write all but the ONNX file and the card."""
    # While a job is out, there may be only a later checkpoint than the journal knows of.
    loaded = load_latest(state.store, training.id, "np", training.epochs)
    if not (loaded := loaded or load_latest(state.store, training.id, "np")):
        raise InputError(
            f"The weights of {training.id} are not in {state.store}: they were cleaned away or "
            f"lost. Export it with --recipe-only, and retrain it with `landrace train`."
        )
    # safetensors' own writer makes a file that only its owner can read.
    (folder / WEIGHTS).write_bytes(save(loaded.weights))
    (folder / SEEN).write_bytes(msgspec.json.encode(_seen(state, training)))
    write_recipe(training, folder)
    last, epochs = loaded.history[-1], len(loaded.history)
    tested = training.tests.get(ModelArtifact((Checkpoint(training.id, epochs),), training.fold))
    info = ModelInfo(
        format=MODEL_FORMAT,
        classes=state.classes,
        preprocessing=Preprocessing(training.recipe.image_size),
        temperature=last.temperature,
        run=state.head.id,
        candidate=training.id,
        data=TrainingData(state.head.data.name, state.head.data.fingerprint),
        epochs_trained=epochs,
        validation=ValidationScores(last.val_accuracy, last.val_macro_f1, last.val_loss),
        test=tested.test if tested else None,
        versions=state.start.versions,
        checksums={},
    )
    write_info(info, folder)
    return info
