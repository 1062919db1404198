"""Work out what kind of thing DATA is, and list its images."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from landrace.data.files import is_circular_link
from landrace.data.sources.archives import ARCHIVE_SUFFIXES, unpack_archive
from landrace.data.sources.columns import UnmatchedSettingError
from landrace.data.sources.description import YAML_SUFFIXES, parse_description, read_description
from landrace.data.sources.folds import FoldNeededError, no_such_fold
from landrace.data.sources.labels import captured
from landrace.data.sources.listing import SPLITS, TRAIN, Listing
from landrace.data.sources.local import read_folder, read_one_table
from landrace.data.sources.remote import download
from landrace.data.sources.sheets import TABLE_SUFFIXES
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError, some
from landrace.util.store import Store, is_remote


def _local(location: str) -> Path:
    return download(location) if is_remote(location) else Path(location).expanduser().absolute()


def _read_source(location: str, options: DataOptions) -> Listing:
    """Choose a reader by the kind of file, and mark the training images that may be held out."""
    path = _local(location)
    name = path.name.lower()
    if is_circular_link(path):
        raise InputError(f"{location} is a link that leads to itself.")
    if path.is_dir():
        listing = read_folder(path, options)
    elif not path.is_file():
        raise InputError(f"{location}: no such file or folder.")
    elif name.endswith(ARCHIVE_SUFFIXES):
        listing = read_folder(unpack_archive(path), options, sealed=True)
    elif name.endswith(TABLE_SUFFIXES):
        listing = read_one_table(path, options)
    elif name.endswith(".parquet"):
        from landrace.data.sources.parquet import read_parquet

        listing = read_parquet(path.parent, [path.name], options)
    else:
        raise InputError(
            f"{location} is not a folder, table (csv, tsv, xlsx, txt, json), archive (zip, tar) or "
            "parquet file. A description cannot be a source of another."
        )
    if options.group_pattern:
        _group_by_pattern(listing, options.group_pattern)
    given = {entry.split for entry in listing.entries}
    for entry in listing.entries:
        if entry.split in (None, TRAIN):
            entry.split = TRAIN
            entry.may_move_to = tuple(split for split in SPLITS[1:] if split not in given)
    return listing


def _group_by_pattern(listing: Listing, pattern: str) -> None:
    names = [captured(pattern, entry.path) for entry in listing.entries]
    if not any(names):
        raise UnmatchedSettingError(
            "group_pattern", f"group_pattern {pattern} matches no file name."
        )
    for entry, name in zip(listing.entries, names, strict=True):
        entry.group_names += (f"pattern:{name}",) if name else ()


def check_outside_data(target: Store, data: str) -> None:
    """Refuse to write in DATA, or in any source that it describes."""
    locations = [data]
    if data.lower().endswith(YAML_SUFFIXES) and not is_remote(data):
        path = Path(data).expanduser()
        locations += [source.location(path) for source in parse_description(path).sources]
    if any(target.is_inside(Store(location)) for location in locations):
        raise InputError(f"{target} is inside the data, which landrace never writes into.")


def places_of(location: str) -> Iterator[tuple[str, Path]]:
    """For each source, what its images' paths start with and the folder that stands for."""
    path = _local(location)
    if location.lower().endswith(YAML_SUFFIXES):
        for source in parse_description(path).sources:
            yield from ((source.prefix, root) for _, root in places_of(source.location(path)))
    elif path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_file():
        yield "", unpack_archive(path)
    else:
        yield "", path if path.is_dir() else path.parent


def _check_spelling(location: str, labels: set[str]) -> None:
    spellings = defaultdict(set)
    for label in labels:
        spellings[label.casefold()].add(label)
    for same in (sorted(labels) for labels in spellings.values() if len(labels) > 1):
        raise InputError(
            f"{location}: the classes {' and '.join(same)} differ only in letter case. "
            "Spell them alike, or rename them in a YAML description."
        )


def _several_in_one(labels: set[str]) -> list[str]:
    """Notes on labels such as `rust spot`, each of whose parts is a label too."""
    parts = {label: re.split(r"\s*[,;|+&/]\s*|\s+and\s+", label) for label in labels}
    parts = {label: own if own[1:] else label.split() for label, own in parts.items()}
    joined = sorted(label for label, own in parts.items() if own[1:] and {*own} <= labels)
    note = (
        f"Some labels look like several in one: {some(joined)}. landrace gives each image one "
        "class, so each combination is a class of its own."
    )
    return [note] if joined else []


def list_images(location: str, options: DataOptions) -> Listing:
    """The labelled images of DATA in any layout. No image is opened."""
    try:
        if location.lower().endswith(YAML_SUFFIXES):
            path = download(location) if is_remote(location) else Path(location).expanduser()
            listing = read_description(path, options, _read_source)
        else:
            listing = _read_source(location, options)
    except PermissionError as error:
        raise InputError(f"{error.filename}: no permission to read it.") from None
    if not listing.entries:
        raise InputError(
            f"{location} has no labelled images. Put them in one folder for each class, "
            "or list them in a table with a label column."
        )
    if options.fold is not None and not listing.folds:
        raise no_such_fold(location, [], options)
    labels = {entry.label for entry in listing.entries}
    _check_spelling(location, labels)
    listing.notes += _several_in_one(labels) + listing.counts()
    return listing


def published_folds(location: str, options: DataOptions) -> list[str]:
    try:
        return list_images(location, options).folds
    except FoldNeededError as error:
        return error.folds
