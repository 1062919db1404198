"""Choose where the labels come from: list what could give them, and go by the evidence."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from landrace.data.files import stem_of
from landrace.data.sources.columns import UnmatchedSettingError, ambiguous, choices
from landrace.data.sources.folders import FOLDER_CHOICES, OUTER, Folders, check_levels
from landrace.data.sources.label_columns import DoublyMarkedError, are_numbers, one_to_one
from landrace.data.sources.listing import TRAIN
from landrace.data.sources.names import suggests_labels
from landrace.data.sources.tables import Table
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError, some
from landrace.util.text import count


@dataclass
class Labels:
    """Each image's label. One that is given several is left out later, as copies would be."""

    of: dict[str, list[str]] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)
    """Those whose rows are the dataset. With none, the paths give the labels."""
    consulted: list[Table] = field(default_factory=list)
    """Tables that named the classes, or agreed with the labels."""
    notes: list[str] = field(default_factory=list)
    column: str | None = None


def captured(pattern: str, path: str) -> str | None:
    """A pattern's first capture in a file's name, or else its whole match."""
    found = re.search(pattern, os.path.basename(path))
    return found and found.group(1 if found.groups() else 0)


def _rows(table: Table, labels: list[str]) -> Iterator[tuple[str, str]]:
    return ((image, label) for image, label in zip(table.images, labels, strict=True) if label)


def _one_column(root: Path, table: Table) -> list[str]:
    """Columns that number and name the same classes are one answer, which is the names."""
    varied = {name: own for name, own in table.labels.items() if len({*own} - {""}) > 1}
    found = varied or table.labels
    named = [own for own in found.values() if not are_numbers(own)] or list(found.values())
    same = (one_to_one(zip(named[0], own, strict=True)) for own in found.values())
    if len(found) > 1 and not (len(named) == 1 and all(same) and len({*named[0]}) < len(named[0])):
        raise ambiguous(root / table.name, "label", list(found))
    return named[0]


def _is_aside(table: Table, labels: list[str], others: Counter[str]) -> bool:
    """Whether a column is a remark on a few images, or on all alike, and so no rival."""
    own = {label.casefold() for label in labels if label}
    few = sum(map(bool, labels)) < others.total() / 2 and not suggests_labels(stem_of(table.name))
    return (few or len(own) < 2) and own.isdisjoint(map(str.casefold, others))


def _agreement(table: Table, labels: list[str], by_folder: dict[str, str]) -> dict[str, str] | None:
    """Each folder's name in the table, if the table divides the images as the folders do."""
    names = one_to_one((by_folder.get(image, ""), label) for image, label in _rows(table, labels))
    folders = {name.casefold() for name in by_folder.values()}
    swapped = (a.casefold() != b.casefold() in folders for a, b in (names or {}).items())
    return None if names is None or any(swapped) else names


def _disagreement(
    root: Path, table: Table, labels: list[str], by_folder: dict[str, str]
) -> InputError:
    rows = [(image, label) for image, label in _rows(table, labels) if image in by_folder]
    image, label = next((row for row in rows if by_folder[row[0]] != row[1]), rows[0])
    return InputError(
        f"{root}: {table.name} and the class folders disagree. It labels {image} as "
        f"{label}. Choose with {choices('labels_from', [OUTER, table.name])}"
    )


def _from_class_folders(root: Path, by_folder: dict[str, str], tables: list[Table]) -> Labels:
    """A table that agrees may name numbered folders, and label the images that lie in none."""
    found, sizes = Labels(), Counter(by_folder.values())
    names, more = dict[str, str](), dict[str, str]()
    numbered = all(re.search(r"\d", name) for name in sizes)
    for table in (table for table in tables if not table.by_row_number):
        rivals = [own for own in table.labels.values() if not _is_aside(table, own, sizes)]
        agreed = [
            (own, a) for own in rivals if (a := _agreement(table, own, by_folder)) is not None
        ]
        if rivals and not agreed:
            raise _disagreement(root, table, rivals[0], by_folder)
        for labels, own_names in agreed:
            folder_of = {name: name for name in sizes} | {b: a for a, b in own_names.items()}
            more |= {i: folder_of[label] for i, label in _rows(table, labels) if label in folder_of}
            may_rename = numbered or suggests_labels(stem_of(table.name))
            names |= own_names if may_rename and not are_numbers(own_names.values()) else {}
        found.consulted += [table] if agreed else []
    if names.keys() != sizes.keys() or len({*names.values()}) < len(names):
        names = {}
    elif any(folder != name for folder, name in names.items()):
        found.notes.append(f"The classes' names are from {some(t.name for t in found.consulted)}.")
    found.of = {image: [names.get(label, label)] for image, label in (more | by_folder).items()}
    return found


def _class_names(
    root: Path, tables: list[Table], numbers: set[str], found: Labels
) -> dict[str, str]:
    """Names for numbered classes, from a table that has a column of each."""
    for table in tables if are_numbers(numbers) else ():
        for own in table.labels.values():
            if are_numbers(own) and numbers <= {*own} and len(table.labels) > 1:
                found.consulted.append(table)
                return one_to_one(zip(own, _one_column(root, table), strict=True)) or {}
    return {}


def _from_tables(root: Path, tables: list[Table], chosen: str | None) -> Labels:
    """The tables of the splits, or else all, as long as they agree about every image."""
    tables = [table for table in tables if table.split or not table.by_row_number] or tables
    named = [table for table in tables if table.name == chosen]
    if named and not named[0].split:
        used = named
    elif any(table.split == TRAIN for table in tables):
        used = [table for table in tables if table.split]
    else:
        used = tables
    columns = [(table, _one_column(root, table)) for table in used]
    columns.sort(key=lambda pair: -sum(map(bool, pair[1])))
    found, largest = Labels(), Counter(filter(None, columns[0][1]))
    found.column = next(name for name, own in columns[0][0].labels.items() if own is columns[0][1])
    others = [table for table in tables if table not in used]
    names = _class_names(root, others, {x for _, own in columns for x in own if x}, found)
    said: dict[str, dict[str, Table]] = defaultdict(dict)
    for table, labels in columns:
        known = sum(image in said for image in table.images) > len(table.images) / 2
        if known and not table.split and _is_aside(table, labels, largest):
            continue
        found.tables.append(table)
        for image, label in _rows(table, labels):
            before, name = said[image], names.get(label, label)
            rival = next((t for n, t in before.items() if n != name and t is not table), None)
            if rival and not (table.split and rival.split):
                raise InputError(
                    f"{root}: {rival.name} and {table.name} give {image} different labels. "
                    f"Choose with {choices('labels_from', [rival.name, table.name])}"
                )
            before[name] = table
    found.of = {image: list(labels) for image, labels in said.items()}
    found.notes.append(f"Labels are from {some(sorted(table.name for table in found.tables))}.")
    for table in found.consulted:
        rows = _rows(table, _one_column(root, table))
        differing = [image for image, label in rows if label not in found.of.get(image, [label])]
        but = f" It labels {count(len(differing), 'image')} otherwise ({some(differing, 3)})."
        found.notes.append(f"The classes' names are from {table.name}." + but * bool(differing))
    return found


def choose_labels(
    root: Path, images: list[str], folders: Folders, tables: list[Table], options: DataOptions
) -> Labels:
    """The result is empty if nothing gives labels. Sources that disagree are refused."""
    choice, labelled = options.labels_from, [table for table in tables if table.labels]
    if options.label_pattern:
        named = {
            image: [name] for image in images if (name := captured(options.label_pattern, image))
        }
        if not named:
            message = f"label_pattern {options.label_pattern} matches no file name."
            raise UnmatchedSettingError("label_pattern", message)
        return Labels(named)
    if choice in FOLDER_CHOICES:
        return Labels({image: [label] for image, label in folders.labels(choice).items()})
    if choice and choice not in (table.name for table in labelled):
        if chosen := [table for table in tables if table.name == choice]:
            raise chosen[0].no_labels or InputError(
                f"{root / choice} has no labels. Add a column named label."
            )
        known = choices("labels_from", [OUTER, *(table.name for table in labelled)])
        raise UnmatchedSettingError("labels_from", f"{root} has no table {choice}. Try {known}")
    has_classes = len(folders.classes) > 1
    if labelled and (choice or options.label_column or not has_classes or folders.are_batches):
        for table in tables:
            is_a_part = table.split and any(table.header == other.header for other in labelled)
            if is_a_part and isinstance(table.no_labels, DoublyMarkedError):
                raise table.no_labels
        return _from_tables(root, labelled, choice)
    found = _from_class_folders(root, folders.labels(OUTER), labelled)
    if not (options.group_by_subfolder or found.consulted):
        found.notes += check_levels(root, folders)
    return found
