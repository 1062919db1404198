"""Read labels, splits and groups from a table of images."""

import json
import os
import re
from pathlib import Path

from landrace.data.sources import columns
from landrace.data.sources.columns import NotATableError, ambiguous, pick_column, plain_name
from landrace.data.sources.listing import TEST, Entry, Listing, clean, split_named
from landrace.data.sources.locate import Locator
from landrace.data.sources.sheets import Sheet, read_sheet
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError

_YES = frozenset({"1", "1.0", "1,0", "1.00", "true"})
_NO = frozenset({"0", "0.0", "0,0", "0.00", "false", ""})
_MAX_MAP_BYTES = 1_000_000


def _group_name(cell: str) -> str | None:
    """R, pandas and spreadsheets each have a way to write an empty cell, and to write 12."""
    name = re.sub(r"(?<=\d)\.0$", "", cell.casefold())
    return None if name in ("", "na", "nan", "n/a", "#n/a", "null", "none") else name


def _image_column(path: Path, sheet: Sheet, chosen: str | None, locator: Locator, base: str) -> int:
    """The column that the user chose, or else the one whose cells name files that exist."""
    if (index := pick_column(path, sheet.header, "image", chosen, ())) is not None:
        return index
    usual = [i for i, name in enumerate(sheet.header) if plain_name(name) in columns.IMAGE_NAMES]
    step = max(1, len(sheet.rows) // 200)
    for indexes in (usual, range(len(sheet.header))):
        found = {i: locator.matches(sheet.column(i)[::step], base) for i in indexes}
        hits = {i: sum(map(bool, files)) for i, files in found.items() if any(files)}
        best = [i for i in hits if hits[i] > max(hits.values()) / 2]
        # Columns that name the same files, such as an id and a path, are one answer.
        exact = min(best, key=lambda i: sum(map(len, found[i])) - 2 * hits[i], default=None)
        if exact is None:
            continue
        pairs = (pair for i in best for pair in zip(found[exact], found[i], strict=True))
        if any(own and other and not {*own} <= {*other} for own, other in pairs):
            raise ambiguous(path, "image", [sheet.header[i] for i in best])
        return exact
    raise NotATableError(
        f"{path}: no column names an image in or below {locator.root}. Put the table beside the "
        "images or their folder, or give their paths in it."
    )


def _one_hot(path: Path, sheet: Sheet, flags: list[int]) -> list[str]:
    labels = []
    for line, cells in sheet.rows:
        marked = [sheet.header[index] for index in flags if cells[index].lower() in _YES]
        if len(marked) > 1:
            raise InputError(
                f"{path}, line {line}: marked as both {marked[0]} and {marked[1]}. "
                "Give each image one class, or choose a column with --set label_column=NAME."
            )
        labels.append(marked[0] if marked else "")
    return labels


def _labels(path: Path, sheet: Sheet, chosen: str | None, taken: set[int | None]) -> list[str]:
    """Each row's label, from one column or from one-hot columns. It is empty if there is none."""
    free = [
        index
        for index, name in enumerate(sheet.header)
        if name and index not in taken and plain_name(name) not in columns.IMAGE_NAMES
    ]
    flags = [i for i in free if {cell.lower() for cell in sheet.column(i)} <= _YES | _NO]
    flags = [i for i in flags if any(sheet.column(i))]
    named = {i for i in free if plain_name(sheet.header[i]) in columns.LABEL_NAMES}
    if not chosen and len(flags) > 1 and named <= {*flags}:
        one_each = (sum(cells[i].lower() in _YES for i in flags) == 1 for _, cells in sheet.rows)
        if not named or sum(one_each) > 0.9 * len(sheet.rows):
            return _one_hot(path, sheet, flags)
    index = pick_column(path, sheet.header, "label", chosen, columns.LABEL_NAMES)
    if index is None and len(free) > 1:
        raise ambiguous(path, "label", [sheet.header[i] for i in free])
    if index is None and not free:
        return [""] * len(sheet.rows)
    return sheet.column(free[0] if index is None else index)


def _class_names(folder: Path, labels: set[str]) -> dict[str, str]:
    """Names for numeric labels, from a JSON map beside the table."""
    numbers = {label: label.removesuffix(".0") for label in labels if label}
    if not all(number.isdigit() for number in numbers.values()):
        return {}
    maps = {}
    for path in sorted(folder.glob("[!.]*.json")):
        try:
            names = path.stat().st_size < _MAX_MAP_BYTES and json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            raise InputError(f"{path} is not valid JSON. Mend it or move it away.") from None
        if not (isinstance(names, dict) and names and all(map(str.isdigit, names))):
            continue
        if all(isinstance(name, str) for name in names.values()):
            if missing := sorted(set(numbers.values()) - names.keys()):
                raise InputError(f"{path} has no name for the label {missing[0]}. Add one.")
            maps[path.name] = {label: clean(names[number]) for label, number in numbers.items()}
    if len({str(names) for names in maps.values()}) > 1:
        raise InputError(f"{folder}: {' and '.join(maps)} name the classes differently. Keep one.")
    return next(iter(maps.values()), {})


def read_table(
    path: Path, options: DataOptions, locator: Locator, split: str | None = None
) -> Listing:
    """`split` is for a table that holds one split, such as test.csv."""
    sheet, base = read_sheet(path), os.path.relpath(path.parent, locator.root)
    if not sheet.rows:
        raise NotATableError(f"{path} has no rows below its header.")
    base, header = "" if base == "." else base, sheet.header
    image = _image_column(path, sheet, options.image_column, locator, base)
    label = pick_column(path, header, "label", options.label_column, ())
    others = ["" if index in (image, label) else name for index, name in enumerate(header)]
    splits = pick_column(path, others, "split", options.split_column, columns.SPLIT_NAMES)
    group = pick_column(path, others, "group", options.group_column, columns.GROUP_NAMES)
    labels = _labels(path, sheet, options.label_column, {image, splits, group})
    names = _class_names(path.parent, set(labels))

    rows, groups, listing, held_out = [], [], Listing(), 0
    for (line, cells), given in zip(sheet.rows, labels, strict=True):
        own = split
        if splits is not None and cells[splits] and not (own := split_named(cells[splits])):
            raise InputError(
                f"{path}, line {line}: {header[splits]} is {cells[splits]}, not train, validation "
                "or test. Correct it, or ignore the column with --set split_column=none."
            )
        if "\n" in given:
            raise InputError(f"{path}, line {line}: a label spans lines. Is a quotation mark open?")
        if cells[image] and given:
            rows.append((cells[image], names.get(given, given), own))
            groups.append(None if group is None else _group_name(cells[group]))
        elif own == TEST:
            held_out += 1
        elif cells[image]:
            listing.unlabelled.append((cells[image], f"no label on line {line} of {path.name}"))
        else:
            listing.unlabelled.append((f"{path.name}, line {line}", "no image is named"))
    listing.leave_alone(held_out, f"test images without labels in {path.name}")
    if not rows and not held_out:
        raise NotATableError(f"{path} has no labels. Add a column named label.")
    if group is not None:
        listing.notes.append(f"Groups are from the column {header[group]} of {path.name}.")

    hinted = [(name, text, own or split_named(path.stem)) for name, text, own in rows]
    located = locator.locate(path, hinted, base) if rows else []
    for found, (_, text, own), named in zip(located, rows, groups, strict=True):
        if options.group_by_subfolder and not named:
            named = os.path.dirname(found) or None
        listing.entries.append(Entry(found, str(locator.root / found), text, own, named))
    return listing
