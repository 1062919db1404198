"""Read those of a folder's tables that are about its images, and say why the others are not."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field

from landrace.data.files import stem_of
from landrace.data.sources import columns
from landrace.data.sources.folds import chosen_fold
from landrace.data.sources.image_column import MissingImagesError, UnrelatedTableError
from landrace.data.sources.listing import Listing
from landrace.data.sources.locate import Locator
from landrace.data.sources.names import fold_named, splits_among, suggests_labels
from landrace.data.sources.sheets import TABLE_SUFFIXES
from landrace.data.sources.tables import (
    DetectionTableError,
    Table,
    header_of,
    holds_predictions,
    read_table,
)
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError

_FEWEST_BESIDE = 10
_UNUSABLE = "of tables that cannot be used; give one as DATA to see why"


@dataclass
class FolderTables:
    """The tables that are about the images, and what was wrong with some of the others."""

    read: list[Table] = field(default_factory=list)
    failed: list[InputError] = field(default_factory=list)
    """Of tables that seem meant to label images, but do not label these."""
    predictions: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)


def _splits_of(names: list[str]) -> dict[str, str | None]:
    """From each table's own name, or else from its folder's."""
    folders = {name: os.path.basename(os.path.dirname(name)) for name in names}
    by_stem, by_folder = splits_among(map(stem_of, names)), splits_among(folders.values())
    return {name: by_stem.get(stem_of(name)) or by_folder.get(folders[name]) for name in names}


def _folds_of(splits: dict[str, str | None]) -> dict[str, str]:
    """Numbered tables are folds if several numbers each have several splits."""
    numbers, splits_in = {}, defaultdict(set)
    for name, split in splits.items():
        own = [str(int(digits)) for digits in re.findall(r"\d{1,9}", stem_of(name))]
        if split and (found := [*filter(None, map(fold_named, name.split("/")[:-1])), *own]):
            numbers[name] = found[-1]
            splits_in[found[-1]].add(split)
    folds = {number for number, own in splits_in.items() if len(own) > 1}
    return {name: number for name, number in numbers.items() if number in folds and len(folds) > 1}


def _may_say_something(name: str, header: list[str], options: DataOptions) -> bool:
    """Whether a fault further down in the table would lose a label, a split or a group."""
    chosen = (options.label_column, options.group_column, options.split_column)
    usual = (columns.LABEL_NAMES, columns.GROUP_NAMES, columns.SPLIT_NAMES)
    named = (columns.columns_named(header, *pair) for pair in zip(chosen, usual, strict=True))
    return any(named) or suggests_labels(stem_of(name))


def _tables_among(files: list[str], locator: Locator) -> list[str]:
    """Those that may list images. A file of notes or boxes for each image is no table."""
    stems = set(map(stem_of, locator.images))
    tables = [name for name in files if name.lower().endswith(TABLE_SUFFIXES) and "~$" not in name]
    beside = {name for name in tables if stem_of(name) in stems}
    beside = beside if len(set(map(stem_of, beside))) > _FEWEST_BESIDE else set()
    return [name for name in tables if name not in beside and os.path.isfile(locator.root / name)]


def read_tables(
    locator: Locator, files: list[str], options: DataOptions, listing: Listing
) -> FolderTables:
    """A table that is not about the images is read no further than its first rows."""
    found, headers = FolderTables(), {}
    for name in _tables_among(files, locator):
        found.names.append(name)
        try:
            header = header_of(name, locator, options)
        except (InputError, PermissionError) as error:
            if options.labels_from == name:
                raise
            meant = suggests_labels(stem_of(name)) and not isinstance(error, UnrelatedTableError)
            if meant or isinstance(error, MissingImagesError | DetectionTableError):
                found.failed.append(InputError(error))
                missing = isinstance(error, MissingImagesError)
                listing.leave_alone(
                    [name], "listing images that are not here" if missing else _UNUSABLE
                )
            continue
        if holds_predictions(name, header) and options.labels_from != name:
            found.predictions.append(name)
        else:
            headers[name] = header
    listing.leave_alone(found.predictions, "of a model's predictions")
    splits = _splits_of(list(headers))
    folds = _folds_of(splits)
    if folds and options.labels_from in splits and not splits[options.labels_from]:
        # A table of all the images was chosen, and so was no fold unless one is named.
        listing.leave_alone(folds if options.fold is None else (), "of folds that are not chosen")
    if folds.keys() - listing.left_alone.keys():
        listing.folds = sorted(set(folds.values()), key=int)
        fold = chosen_fold(locator.root, listing.folds, options)
        listing.leave_alone((name for name in folds if folds[name] != fold), "of other folds")
    for name in (name for name in headers if name not in listing.left_alone):
        try:
            found.read.append(read_table(name, locator, options, splits[name]))
        except InputError as error:
            if splits[name] or _may_say_something(name, headers[name], options):
                raise
            found.failed.append(error)
            listing.leave_alone([name], _UNUSABLE)
    return found
