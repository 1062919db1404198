"""Write a training's recipe and weights as a model folder, without importing torch."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
from safetensors.numpy import save

from landrace.data.sources.listing import TEST, TRAIN
from landrace.deploy.earlier import earlier_seen
from landrace.deploy.folder import (
    MODEL_FORMAT,
    RECIPE,
    SEEN,
    WEIGHTS,
    ModelInfo,
    Preprocessing,
    TrainingData,
    ValidationScores,
)
from landrace.metrics.earlier import compared_with_earlier
from landrace.metrics.occasion import new_occasion
from landrace.runs.checkpoints import LoadedCheckpoint, ensemble_weights, load_latest
from landrace.runs.manifest import Manifest
from landrace.runs.predictions import Predictions
from landrace.runs.records import Checkpoint, Epoch, ModelArtifact
from landrace.runs.seen import Seen
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.util.errors import InputError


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
    manifest = Manifest.read(state.store)
    placed = zip(manifest.images, _splits(state, training, manifest), strict=True)
    seen = Seen.of(state.head.id, (replace(image, split=split) for image, split in placed))
    seen.earlier = earlier_seen(state) if training.recipe.is_continued else []
    seen.follows_a_model = bool(state.head.earlier)
    return seen


def _load(state: RunState, checkpoint: Checkpoint, or_later: bool) -> LoadedCheckpoint:
    name = checkpoint.training
    loaded = load_latest(state.store, name, "np", checkpoint.epoch)
    if or_later:
        loaded = loaded or load_latest(state.store, name, "np")
    if not loaded or not (or_later or len(loaded.history) == checkpoint.epoch):
        raise InputError(
            f"The weights of {name} are not in {state.store}: they were cleaned away or "
            f"lost. Export it with --recipe-only, and retrain it with `landrace train`."
        )
    return loaded


def _trained_model(
    state: RunState, training: Training
) -> tuple[dict[str, Any], list[Epoch], ModelArtifact]:
    """The weights to export, the epochs that led to them, and which model they are."""
    if training.members:
        members = [_load(state, member, or_later=False) for member in training.members]
        return ensemble_weights(members), training.history, training.model
    # While a job is out, there may be only a later checkpoint than the journal knows of.
    loaded = _load(state, training.checkpoint, or_later=True)
    model = ModelArtifact((Checkpoint(training.id, len(loaded.history)),), training.fold)
    return loaded.weights, loaded.history, model


def write_weights(
    state: RunState, training: Training, folder: Path
) -> tuple[ModelInfo, ModelArtifact]:
    """Write the files that need no torch. Returns what they say, and which model they hold."""
    weights, history, model = _trained_model(state, training)
    # safetensors' own writer makes a file that only its owner can read.
    (folder / WEIGHTS).write_bytes(save(weights))
    (folder / SEEN).write_bytes(msgspec.json.encode(_seen(state, training)))
    write_recipe(training, folder)
    last, tested, recipe = history[-1], training.tests.get(model), training.recipe
    info = ModelInfo(
        format=MODEL_FORMAT,
        classes=state.classes,
        preprocessing=Preprocessing(
            recipe.image_size,
            *recipe.image_shape,
            recipe.aspect_ratio,
            colour_profiles=recipe.data.colour_profiles,
        ),
        temperature=last.temperature,
        run=state.head.id,
        candidate=training.id,
        data=TrainingData(state.head.data.name, state.head.data.fingerprint),
        epochs_trained=len(history),
        validation=ValidationScores(last.val_accuracy, last.val_macro_f1, last.val_loss),
        test=tested.test if tested else None,
        versions=state.start.versions,
        checksums={},
        earlier=compared_with_earlier(state, training) if tested else None,
        new_occasion=new_occasion(state, training) if tested else None,
        predicts=state.head.data.predicts,
        grades=recipe.data.grades(state.classes),
    )
    return info, model
