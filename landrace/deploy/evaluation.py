"""Score a model on labelled images, and leave out those that it was trained on."""

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from landrace.config import data_settings
from landrace.data.dataset import Dataset
from landrace.data.loading import load_dataset, with_neighbours
from landrace.data.reading import read_dataset
from landrace.data.sources.columns import UnmatchedSettingError
from landrace.data.sources.detect import places_of
from landrace.data.sources.listing import TRAIN, VALIDATION
from landrace.data.sources.names import label_name
from landrace.deploy.folder import read_seen
from landrace.metrics.intervals import intervals
from landrace.metrics.scores import full_metrics
from landrace.recipes.recipe import Recipe
from landrace.runs.seen import Seen
from landrace.util.errors import InputError, some
from landrace.util.machine import Progress

if TYPE_CHECKING:
    from landrace.deploy.model import Model


def _read_as_trained(
    recipe: Recipe,
    location: str,
    split: str | None,
    seen: Seen | None,
    changes: dict[str, Any],
    progress: Progress,
) -> Dataset:
    """Read with the recipe's settings, except for a column or pattern that this data lacks."""
    inherited = asdict(recipe.data) | {"split_seed": recipe.split_seed}
    if (folder := recipe.data.image_folder) and not any(
        not os.path.isabs(folder) and (root / folder).is_dir() for _, root in places_of(location)
    ):
        # It would lead back to the images that the model was trained on.
        del inherited["image_folder"]
    while True:
        settings = data_settings(inherited | changes)
        try:
            if split:
                return load_dataset(location, settings.data, settings.split_seed, progress, seen)
            return with_neighbours(read_dataset(location, settings.data, progress))
        except UnmatchedSettingError as error:
            if inherited.pop(error.setting, None) is None:
                raise


def _groups_in(split: str, met: dict[str, str]) -> set[str]:
    return {group for group, own in met.items() if own == split}


def evaluate(
    model: "Model",
    location: str,
    split: str | None,
    changes: dict[str, Any],
    new_groups: bool,
    progress: Progress,
) -> dict[str, Any]:
    if split not in (None, "validation", "test"):
        raise InputError(f"split is {split}, but must be validation or test.")
    seen = read_seen(model.folder, model.info)
    # Such a model's split cannot be drawn again from the seed alone.
    kept = seen if seen.follows_a_model else None
    dataset = _read_as_trained(model.recipe, location, split, kept, changes, progress)
    images = dataset.manifest().images
    met, by_pixels = (seen.groups_met(images, by_name) for by_name in (not new_groups, False))
    trained, validated = _groups_in(TRAIN, met), _groups_in(VALIDATION, met)
    by_name_alone = trained - _groups_in(TRAIN, by_pixels)

    asked = dataset.part(split) if split else dataset.samples
    unseen = [sample for sample in asked if sample.group not in trained]
    # A model of an earlier release may have a class 1.0, which tables now give as 1.
    number = {
        own: n for name_of in (label_name, str) for n, own in enumerate(map(name_of, model.classes))
    }
    samples = [sample for sample in unseen if sample.label in number and not sample.left_out]
    unknown = sorted({sample.label for sample in unseen} - number.keys())
    if not samples and unknown:
        raise InputError(
            f"{location}: none of its classes ({some(unknown)}) is one of the model's "
            f"({some(model.classes)})."
        )
    if not samples:
        hint = " If these groups only share their names, add --new-groups." * bool(by_name_alone)
        raise InputError(
            f"{location}: the model was trained on all of these images or on their groups, so "
            f"none is left.{hint}"
        )
    rows = []
    for sample, found in zip(samples, model.read([s.entry.file for s in samples]), strict=True):
        if isinstance(found, str):
            raise InputError(f"{sample.entry.file} changed while it was being read.")
        rows.append(found)
        progress("Classifying", len(rows), len(samples))
    labels, odds = (
        np.array([number[s.label] for s in samples]),
        np.array([row.probabilities for row in rows]),
    )
    grades = dataset.options.grades(model.classes)
    unfamiliar = sum(row.familiar is False for row in rows) if model.info.familiar_images else None
    groups = np.array([sample.group for sample in samples])
    return full_metrics(labels, odds, model.classes, grades) | {
        "unfamiliar": unfamiliar,
        "intervals": intervals(labels, odds.argmax(1), groups, len(model.classes), grades),
        "left_out": {
            "trained_on": len(asked) - len(unseen),
            "unknown_class": sum(sample.label not in number for sample in unseen),
            "conflicting_labels": sum(bool(s.left_out) and s.label in number for s in unseen),
            "unreadable": len(dataset.skipped),
        },
        "matched_by_group_name": sum(sample.group in by_name_alone for sample in asked),
        "unknown_classes": unknown,
        "notes": dataset.notes,
        "validated_on": sum(sample.group in validated for sample in samples),
    }
