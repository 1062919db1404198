"""Resume a run on what it was decided with, and refuse if the user's own inputs have changed."""

from typing import Any

from landrace.config import SearchSettings
from landrace.data.dataset import Dataset
from landrace.recipes.recipe import Recipe
from landrace.runs.manifest import ImageRecord, Manifest
from landrace.runs.state import RunState
from landrace.util.errors import InputError, some
from landrace.util.yamlfile import flatten


def _refuse_differences(state: RunState, then: dict[str, Any], now: dict[str, Any]) -> None:
    differences = [
        f"{key} was {then.get(key, 'not set')} and is now {now.get(key, 'not set')}"
        for key in sorted(then.keys() | now.keys())
        if then.get(key) != now.get(key)
    ]
    if differences:
        raise InputError(
            f"{state.store} was started with other settings: {some(differences, 8)}. "
            "Repeat those to resume it, or choose another --out."
        )


def stored_settings(state: RunState, asked: SearchSettings) -> SearchSettings:
    """A search's own settings, with the budget and resources that are asked for now.

    Only settings that the user gave, then or now, must agree. So a release may add a setting or
    change a default, and the run keeps the value that it had.
    """
    stored = SearchSettings.model_validate(state.head.settings)
    given = {*state.head.given, *asked.given()}
    then, now = (
        {k: v for k, v in flatten(s.identity()).items() if k in given} for s in (stored, asked)
    )
    _refuse_differences(state, then, now)
    return asked.model_copy(update={name: getattr(stored, name) for name in stored.identity()})


def check_same_recipes(state: RunState, recipes: dict[str, Recipe], folds: int) -> None:
    then, now = (
        flatten({"folds": count, "recipes": {name: r.to_dict() for name, r in named.items()}})
        for named, count in ((state.head.recipes, state.head.folds), (recipes, folds))
    )
    _refuse_differences(state, then, now)


def _same_image(then: ImageRecord, now: ImageRecord) -> bool:
    """In what the user decides. Groups that landrace found by itself may differ."""
    recorded = then.given_split is not None
    placed = (then.given_split, then.group_names) == (now.given_split, now.group_names)
    return (then.identity, then.label) == (now.identity, now.label) and (placed or not recorded)


def _changes(stored: Manifest, found: Manifest) -> str:
    then, now = ({image.path: image for image in each.images} for each in (stored, found))
    changed = {"added": now.keys() - then.keys(), "removed": then.keys() - now.keys()}
    differing = {
        path for path in then.keys() & now.keys() if not _same_image(then[path], now[path])
    }
    changed["edited"] = {path for path in differing if then[path].identity != now[path].identity}
    changed["relabelled"] = {path for path in differing if then[path].label != now[path].label}
    changed["regrouped"] = differing - changed["edited"] - changed["relabelled"]
    return "; ".join(
        f"{len(p):,} {what} ({some(sorted(p), 3)})" for what, p in changed.items() if p
    )


def restore_split(state: RunState, dataset: Dataset, stored: Manifest) -> None:
    """Give each image of a dataset that has just been read the group and split that it had."""
    found = dataset.manifest()
    # Both are in the order of their pixels' names, so files may have been renamed.
    if len(stored.images) != len(found.images) or not all(
        map(_same_image, stored.images, found.images)
    ):
        raise InputError(
            f"The data has changed since {state.store} began: {_changes(stored, found)}. "
            "Restore it to resume, or choose another --out."
        )
    for sample, image in zip(dataset.samples, stored.images, strict=True):
        sample.group, sample.split, sample.left_out = image.group, image.split, image.left_out
