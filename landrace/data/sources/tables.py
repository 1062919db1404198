"""What one table says about the images: labels, splits, folds and groups, or some of those."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from landrace.data.sources import columns, label_columns
from landrace.data.sources.columns import columns_named, pick_column
from landrace.data.sources.image_column import (
    MissingImagesError,
    UnrelatedTableError,
    image_column,
    is_row_numbers,
)
from landrace.data.sources.listing import TRAIN
from landrace.data.sources.locate import Locator
from landrace.data.sources.names import (
    group_name,
    label_name,
    plain_name,
    split_named,
    suggests_labels,
)
from landrace.data.sources.sheets import Sheet, read_sheet
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError

_PREDICTIONS_FILE = re.compile(r"predict|(^|[\W_])preds?([\W_]|$)|submission", re.IGNORECASE)
_SUMS = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)
_PREDICTED = re.compile(r"pred(icted|iction)?(label|class)?")


class DetectionTableError(UnrelatedTableError):
    """The file marks objects in images."""


@dataclass(eq=False)
class Table:
    """Each list has an item for each row that names an image, or is empty if it does not apply."""

    name: str
    """Its path below the root."""
    header: list[str]
    lines: list[int] = field(default_factory=list)
    images: list[str] = field(default_factory=list)
    labels: dict[str, list[str]] = field(default_factory=dict)
    """For each column that could hold them."""
    splits: list[str | None] = field(default_factory=list)
    folds: list[str] = field(default_factory=list)
    groups: list[str | None] = field(default_factory=list)
    group_column: str | None = None
    split: str | None = None
    """The split that the table's own name stands for."""
    by_row_number: bool = False
    """Whether it may match the images only by chance."""
    no_labels: InputError | None = None
    """Why none of its columns is taken for labels, if one might be meant for them."""
    class_maps: list[str] = field(default_factory=list)
    lines_without_image: list[int] = field(default_factory=list)


def _base(name: str) -> str:
    return os.path.dirname(name)


def _with_image_column(
    name: str, locator: Locator, options: DataOptions, peek: bool
) -> tuple[Sheet, int]:
    path = locator.root / name
    sheet = read_sheet(path, peek)
    boxes = columns_named(sheet.header, None, columns.BOX_NAMES)
    if boxes and not options.label_column:
        raise DetectionTableError(
            f"{path} marks objects for detection, in its column {sheet.header[boxes[0]]}. "
            "landrace classifies whole images: crop the objects into class folders, or name a "
            "column that labels each whole image with --set label_column=NAME."
        )
    image = image_column(path, sheet, options.image_column, locator, _base(name))
    top = sheet.header[image]
    if top and not columns.is_named(top, columns.IMAGE_NAMES) and not options.image_column:
        sheet = sheet.without_header() if locator.matches([top], _base(name))[0] else sheet
    return sheet, image


def header_of(name: str, locator: Locator, options: DataOptions) -> list[str]:
    """It raises unless the table is about the images, which its first rows mostly show."""
    try:
        return _with_image_column(name, locator, options, peek=True)[0].header
    except MissingImagesError:
        # Only a part of the images may have been downloaded.
        return _with_image_column(name, locator, options, peek=False)[0].header


def holds_predictions(name: str, header: list[str]) -> bool:
    plain = list(map(plain_name, header))
    ours = plain[:3] == ["path", "label", "confidence"]
    named = _PREDICTIONS_FILE.search(os.path.basename(name))
    return ours or bool(named) or any(map(_PREDICTED.fullmatch, plain))


def _split_column(path: Path, sheet: Sheet, names: list[str], chosen: str | None) -> int | None:
    """One with a usual name, or else any that holds the names of several splits and no more."""
    if (index := pick_column(path, names, "split", chosen, columns.SPLIT_NAMES)) is not None:
        return index
    for index in () if chosen else (index for index, name in enumerate(names) if name):
        cells = set(sheet.column(index)) - {""}
        if 1 < len(cells) < 10 and all(map(split_named, cells)):
            return index
    return None


def _splits(path: Path, sheet: Sheet, index: int) -> list[str | None]:
    name, cells = sheet.header[index], sheet.column(index)
    meaning = {cell: split_named(cell) for cell in set(cells)}
    flagged = split_named(plain_name(name).removeprefix("is"))
    if flagged and {cell.lower() for cell in meaning} <= label_columns.YES | label_columns.NO:
        other = "test" if flagged == TRAIN else TRAIN
        meaning = {
            cell: flagged if cell.lower() in label_columns.YES else other for cell in meaning
        }
    for line, row in sheet.rows:
        if row[index] and not meaning[row[index]]:
            raise InputError(
                f"{path}, line {line}: {name} is {row[index]}, not train, validation "
                "or test. Correct it, or ignore the column with --set split_column=none."
            )
    return [meaning[cell] for cell in cells]


def _why_no_labels(path: Path, sheet: Sheet, free: list[int]) -> InputError | None:
    if not any(sheet.header):
        return InputError(f"{path} has no header row. Add one, such as: image,label")
    names = [sheet.header[index] for index in free]
    if empty := columns_named(names, None, columns.LABEL_NAMES):
        return InputError(f"{path} has no labels: its column {names[empty[0]]} is empty.")
    if len(names) == 1:
        return InputError(
            f"{path} has no column that is named as a label. If {names[0]} is what to predict, "
            f"say so with {columns.choices('label_column', names)}"
        )
    if not names and suggests_labels(path.stem):
        return InputError(f"{path} has no labels. Add a column named label.")
    return label_columns.unclear_labels(path, sheet, free) if names else None


def _read_labels(
    table: Table, path: Path, sheet: Sheet, free: list[int], image: int, options: DataOptions
) -> None:
    table.labels = label_columns.label_columns(path, sheet, free, options.label_column)
    trusted = table.split or options.labels_from == table.name or suggests_labels(path.stem)
    if trusted and not any(sheet.header):
        listed = label_columns.listed_labels(path, sheet, image)
        if label_columns.are_boxes(listed[:100]):
            raise InputError(f"{path} lists boxes for detection. landrace classifies whole images.")
        table.labels = {"second column": listed} if any(listed) else {}
    if not table.labels and (any(sheet.header) or any(any(row[1:]) for _, row in sheet.rows)):
        table.no_labels = _why_no_labels(path, sheet, free)
    for column, labels in table.labels.items():
        maps, names = label_columns.class_map(path.parent, set(labels))
        table.labels[column] = [names.get(label, label) for label in labels]
        table.class_maps += [os.path.join(_base(table.name), each) for each in maps]


def read_table(
    name: str, locator: Locator, options: DataOptions, split: str | None = None
) -> Table:
    """`name` is below the locator's root. `split` is for a table such as test.csv."""
    path = locator.root / name
    whole, image = _with_image_column(name, locator, options, peek=False)
    if _SUMS.fullmatch(next(filter(None, whole.rows[-1][1]))):
        del whole.rows[-1]
    sheet = Sheet(whole.header, [row for row in whole.rows if row[1][image]])
    table = Table(name, sheet.header, [line for line, _ in sheet.rows], split=split)
    table.lines_without_image = [line for line, cells in whole.rows if not cells[image]]
    cells = sheet.column(image)
    table.by_row_number = not options.image_column and is_row_numbers(sheet.header[image], cells)

    taken = {image, *columns_named(sheet.header, options.label_column, columns.NO_NAMES)}
    others = ["" if index in taken else name for index, name in enumerate(sheet.header)]
    splits = _split_column(path, sheet, others, options.split_column)
    others = ["" if index == splits else name for index, name in enumerate(others)]
    group = pick_column(path, others, "group", options.group_column, columns.GROUP_NAMES)
    fold = next(iter(columns_named(others, None, columns.FOLD_NAMES)), None)
    if splits is not None:
        table.splits = [own or split for own in _splits(path, sheet, splits)]
    elif split:
        table.splits = [split] * len(cells)
    if fold is not None and fold != group and splits is None:
        table.folds = list(map(label_name, sheet.column(fold)))
    if group is not None:
        table.group_column = sheet.header[group]
        table.groups = list(map(group_name, sheet.column(group)))
    free = label_columns.free_columns(sheet, {image, splits, group, fold})
    _read_labels(table, path, sheet, free, image, options)

    if cells and (table.labels or table.splits or table.groups or table.folds):
        labels = next(iter(table.labels.values()), [""] * len(cells))
        hints = table.splits or [split_named(path.stem)] * len(cells)
        table.images = locator.locate(
            path, list(zip(cells, labels, hints, strict=True)), _base(name)
        )
    return table
