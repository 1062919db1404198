"""Join the labels with the splits and groups that folders and tables give, file by file."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from landrace.data.files import is_circular_link, is_image_name, suffix_of
from landrace.data.sources import columns
from landrace.data.sources.folders import Folders
from landrace.data.sources.folds import chosen_fold
from landrace.data.sources.labels import Labels
from landrace.data.sources.listing import TEST, TRAIN, VALIDATION, Entry, Listing
from landrace.data.sources.names import plain_name
from landrace.data.sources.sheets import TABLE_SUFFIXES
from landrace.data.sources.tables import Table
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import some
from landrace.util.text import count

Said = dict[str, list[str]]
"""For each image, the different things that are said of it."""
_UNLISTED = "that no row lists"


def _gather(pairs: Iterable[tuple[str, str | None]]) -> Said:
    said: Said = defaultdict(list)
    for image, value in pairs:
        if value and value not in said[image]:
            said[image].append(value)
    return dict(said)


def check_named_columns(root: Path, tables: list[Table], options: DataOptions) -> None:
    """A column that a setting names must be in some table."""
    for role in ("image", "label", "split", "group"):
        chosen, headers = getattr(options, f"{role}_column"), [t.header for t in tables]
        if columns.is_required(chosen) and not any(
            columns.columns_named(header, chosen, columns.NO_NAMES) for header in headers
        ):
            where = some(root / table.name for table in tables) or f"A table of images in {root}"
            raise columns.no_such_column(where, role, chosen, dict.fromkeys(sum(headers, [])))


def _splits(tables: list[Table], folders: Folders, labels: Labels, listing: Listing) -> Said:
    """A table's word comes first, since the images of val.csv often lie in `train_images`."""
    with_splits = [table for table in tables if table.splits]
    said = _gather(row for t in with_splits for row in zip(t.images, t.splits, strict=True))
    if any(
        t not in labels.tables and not labels.of.keys().isdisjoint(t.images) for t in with_splits
    ):
        listing.notes.append(f"The split is from {some(table.name for table in with_splits)}.")
    by_folder = {i: split for i in labels.of if (split := folders.splits.get(i))}
    # Images that all lie in one test folder are a dataset of their own.
    if len({folders.splits.get(image) for image in labels.of}) < 2:
        return said
    if moved := [i for i, own in by_folder.items() if own != TRAIN and said.get(i) == [TRAIN]]:
        for image in moved:
            said[image] = [by_folder[image]]
        listing.notes.append(
            f"A table lists {count(len(moved), 'image')} for training that lie in held-out "
            f"folders ({some(moved, 3)}). They stay held out."
        )
    return {image: [split] for image, split in by_folder.items()} | said


def _hold_out_fold(
    root: Path,
    labels: Labels,
    fold_of: dict[str, str],
    splits: Said,
    options: DataOptions,
    listing: Listing,
) -> None:
    """Each image has one fold. The chosen fold is the test split, or validation if there is one."""
    folds = sorted(set(fold_of.values()), key=lambda name: (len(name), name))
    if len(folds) < 2 or listing.folds:
        return
    listing.folds = folds
    if options.fold is None:
        listing.notes.append(
            f"The owner's {len(folds)} folds are not used. To test on one, add "
            + columns.choices("fold", folds[:1])
        )
        return
    fold = chosen_fold(root, folds, options)
    split = VALIDATION if any(splits.get(image) == [TEST] for image in labels.of) else TEST
    splits |= {image: [split] for image, own in fold_of.items() if own == fold}


def _groups(root: Path, tables: list[Table], listing: Listing) -> Said:
    grouping = [table for table in tables if table.group_column]
    names = {plain_name(name): name for table in grouping if (name := table.group_column)}
    if len(names) > 1:
        raise columns.ambiguous(root, "group", list(names.values()))
    for name in names.values():
        listing.notes.append(
            f"Groups are from the column {name} of {some(t.name for t in grouping)}."
        )
    return _gather(
        row for table in grouping for row in zip(table.images, table.groups, strict=True)
    )


def _subfolder(image: str, folders: Folders, labels: Labels) -> list[str]:
    if labels.tables:
        return [folder] if (folder := os.path.dirname(image)) else []
    own = folders.named.get(image, [])
    depth = 2 if own[:1] == labels.of[image] or len(own) < 3 else 3
    return ["/".join(own[:depth])] if len(own) >= depth else []


def _account_for_rows(labels: Labels, splits: Said, listing: Listing) -> None:
    held_out = (image for image, own in splits.items() if own == [TEST] and image not in labels.of)
    listing.leave_alone(held_out, "of the test split without labels")
    for table in labels.tables:
        for image, line in zip(table.images, table.lines, strict=True):
            if image not in labels.of and image not in listing.left_alone:
                listing.unlabelled.append((image, f"no label on line {line} of {table.name}"))
        lines = table.lines_without_image
        listing.unlabelled += [
            (f"{table.name}, line {line}", "no image is named") for line in lines
        ]


def _account_for_files(
    root: Path, files: Iterable[str], folders: Folders, labels: Labels, listing: Listing
) -> None:
    for path in files:
        if is_circular_link(root / path):
            listing.unlabelled.append((path, "a link that leads to itself"))
        elif path.lower().endswith(TABLE_SUFFIXES):
            listing.leave_alone([path], "of text or tables with no label, split or group to use")
        elif not is_image_name(path):
            suffix = suffix_of(path)
            listing.leave_alone([path], f"of the type {suffix}" if suffix else "without a type")
        elif labels.tables:
            listing.leave_alone([path], _UNLISTED)
        elif path in folders.set_aside:
            listing.leave_alone([path], folders.set_aside[path])
        elif path in folders.named:
            listing.leave_alone([path], "with no label in the path")
        else:
            listing.unlabelled.append((path, "not in a class folder"))


def combine(
    root: Path,
    files: list[str],
    folders: Folders,
    tables: list[Table],
    labels: Labels,
    options: DataOptions,
    listing: Listing,
) -> None:
    """Fill the listing, so that each of `files` is used or has a reason not to be."""
    insisted = options.group_column or options.split_column
    tables = [
        t for t in tables if t.images and (t in labels.tables or insisted or not t.by_row_number)
    ]
    listing.notes += labels.notes
    listing.label_column = labels.column
    splits, groups = _splits(tables, folders, labels, listing), _groups(root, tables, listing)
    in_tables = (row for t in tables if t.folds for row in zip(t.images, t.folds, strict=True))
    _hold_out_fold(
        root, labels, folders.folds | {i: f for i, f in in_tables if f}, splits, options, listing
    )
    listed = {split for table in tables for split in table.splits}
    only_listed = not labels.tables and TRAIN in listed and len(listed - {None}) > 1
    for image, own in labels.of.items():
        if only_listed and image not in splits:
            listing.leave_alone([image], "that no split lists")
            continue
        names = groups.get(image) or (
            _subfolder(image, folders, labels) if options.group_by_subfolder else []
        )
        file, named = os.path.join(root, image), tuple(f"group:{name}" for name in names)
        placed: list[str | None] = [*splits.get(image, ())] or [None]
        listing.entries += [Entry(image, file, x, split, named) for x in own for split in placed]
    _account_for_rows(labels, splits, listing)
    facts = [table for table in tables if table.splits or table.groups or table.folds]
    used = {n for t in (*labels.tables, *labels.consulted, *facts) for n in (t.name, *t.class_maps)}
    known = {*used, *labels.of, *listing.left_alone, *(path for path, _ in listing.unlabelled)}
    _account_for_files(root, (f for f in files if f not in known), folders, labels, listing)
