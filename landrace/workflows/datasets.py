"""A run's data: split afresh for a new run, and as it was recorded for one that resumes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from landrace.data.dataset import Dataset
from landrace.data.loading import fold_datasets, load_dataset
from landrace.data.neighbours.grouping import mark_shared_bursts
from landrace.data.reading import read_dataset, samples_of
from landrace.data.sources.detect import list_images, places_of, published_folds
from landrace.data.sources.listing import Entry
from landrace.data.survey import survey
from landrace.deploy.earlier import EarlierFolder
from landrace.recipes.recipe import DataOptions
from landrace.runs.layout import MANIFEST
from landrace.runs.manifest import ImageRecord, Manifest
from landrace.runs.records import READER
from landrace.runs.state import RunState
from landrace.util.errors import InputError, some
from landrace.workflows.request import Request


class DataChoice(NamedTuple):
    """How a command wants its data read and split."""

    options: DataOptions
    seed: int
    folds: int
    earlier: Callable[[], EarlierFolder | None]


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
    if state.head.data.near_training:
        mark_shared_bursts(dataset)


def _as_recorded(stored: Manifest, options: DataOptions, request: Request) -> Dataset:
    """The recorded images that are still there, with their recorded labels, whatever DATA says."""
    files, places = {}, list(places_of(request.data))
    with suppress(InputError):
        # The images of parquet files have no place of their own.
        files = {entry.path: entry.file for entry in list_images(request.data, options).entries}
    entries = []
    for image in stored.images:
        near = [root / image.path.removeprefix(p) for p, root in places if image.path.startswith(p)]
        file = files.get(image.path) or next((str(f) for f in near if f.is_file()), "")
        names = tuple(image.group_names or ())
        entries.append(Entry(image.path, file, image.label, image.given_split, names))
    found = survey([entry.file for entry in entries], request.observer.progress)
    read = [pair for pair in zip(entries, found, strict=True) if not pair[1].reason]
    skipped = [(file.path, file.reason) for file in stored.skipped]
    return Dataset(samples_of(read, request.observer.progress), skipped, options)


def _resumed(state: RunState, stored: Manifest, options: DataOptions, request: Request) -> Dataset:
    try:
        dataset = read_dataset(request.data, options, request.observer.progress)
        restore_split(state, dataset, stored)
    except InputError:
        if state.head.data.reader == READER:
            raise
        restore_split(state, dataset := _as_recorded(stored, options, request), stored)
        request.observer.say(
            "An earlier release began this run, and DATA now reads differently. The run goes on "
            "with the images, labels and split that it recorded."
        )
    return dataset


def _fold_options(choice: DataChoice, request: Request) -> list[DataOptions]:
    """Those that choose each of the owner's folds, if a cross-validation has just as many."""
    options = choice.options
    wanted = choice.folds > 1 and options.fold is None
    names = published_folds(request.data, options) if wanted else []
    usable = len(names) == choice.folds and all(map(str.isdecimal, names))
    return [replace(options, fold=int(name)) for name in names if usable]


def datasets_of(
    choice: DataChoice, state: RunState, request: Request
) -> tuple[Dataset, list[Dataset]]:
    """The data with its split, and with that of each fold. An existing run keeps its own."""
    options, seed, progress = choice.options, choice.seed, request.observer.progress
    current = not state.exists or state.head.data.reader == READER
    published = _fold_options(choice, request) if current else []
    if state.exists and state.store.exists(MANIFEST):
        stored = Manifest.read(state.store)
        dataset = _resumed(state, stored, [*published, options][0], request)
        if stored.folds:
            return dataset, [dataset.with_splits(splits) for splits in stored.folds]
    elif published:
        folds = [load_dataset(request.data, each, seed, progress) for each in published]
        if len({tuple((s.identity, s.label) for s in fold.samples) for fold in folds}) > 1:
            raise InputError(
                f"The folds of {request.data} do not all hold the same images and labels. "
                "Choose one with --set fold=NUMBER."
            )
        folds[0].notes.append(f"The {len(folds)} folds are the owner's.")
        return folds[0], folds
    else:
        seen = earlier.seen if (earlier := choice.earlier()) else None
        dataset = load_dataset(request.data, options, seed, progress, seen)
        if state.exists and dataset.fingerprint != state.head.data.fingerprint:
            raise InputError(
                f"The data has changed since {state.store} began. Choose another --out."
            )
    several = choice.folds > 1
    return dataset, fold_datasets(dataset, choice.folds, options, seed) if several else []
