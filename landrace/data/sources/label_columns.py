"""The columns of a table that could hold labels, and the names of numbered classes."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from landrace.data.sources import columns
from landrace.data.sources.json_rows import cell_text
from landrace.data.sources.names import clean, label_name, plain_name, suggests_labels
from landrace.data.sources.sheets import Sheet
from landrace.util.errors import InputError

YES = frozenset({"1", "1.0", "1,0", "1.00", "true", "yes"})
NO = frozenset({"0", "0.0", "0,0", "0.00", "false", "no", ""})
ONE_HOT = "one-hot columns"
_LABEL_STUDIO = frozenset("annotationid annotator createdat updatedat leadtime agreement".split())
_MAX_MAP_BYTES = 1_000_000


class DoublyMarkedError(InputError):
    """Columns that would be one-hot give some image two classes."""


def are_numbers(labels: Iterable[str]) -> bool:
    return all(label.isdecimal() for label in labels if label)


def one_to_one(pairs: Iterable[tuple[str, str]]) -> dict[str, str] | None:
    """Each first name's second, if the two are different names for the same classes."""
    distinct = {pair for pair in pairs if all(pair)}
    forward = dict(distinct)
    return forward if len(distinct) == len(forward) == len({*forward.values()}) else None


def _label(cell: str) -> str:
    if cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            cell = cell_text(json.loads(cell.replace("'", '"')))
    return label_name(cell)


def _cells_as_labels(path: Path, sheet: Sheet, index: int) -> list[str]:
    for line, cells in sheet.rows:
        if "\n" in cells[index]:
            raise InputError(f"{path}, line {line}: a label spans lines. Is a quotation mark open?")
    cells = sheet.column(index)
    labels = {cell: _label(cell) for cell in set(cells)}
    return [labels[cell] for cell in cells]


def free_columns(sheet: Sheet, taken: set[int | None]) -> list[int]:
    """Those that have a name and no other purpose."""
    return [
        index
        for index, name in enumerate(sheet.header)
        if name and index not in taken and not columns.is_named(name, columns.IMAGE_NAMES)
        if plain_name(name) not in _LABEL_STUDIO and not plain_name(name).startswith("unnamed")
    ]


def _flags(sheet: Sheet, free: list[int]) -> list[int]:
    flags = [i for i in free if {cell.lower() for cell in set(sheet.column(i))} <= YES | NO]
    return [i for i in flags if any(sheet.column(i))]


def _marked(sheet: Sheet, flags: list[int]) -> list[list[str]]:
    return [[sheet.header[i] for i in flags if row[i].lower() in YES] for _, row in sheet.rows]


def unclear_labels(path: Path, sheet: Sheet, free: list[int]) -> InputError:
    """The error for several columns that could be the label, or for one-hot ones that are not."""
    flags = _flags(sheet, free)
    marked = _marked(sheet, flags if flags == free else [])
    for (line, _), names in zip(sheet.rows, marked, strict=True):
        if len(names) > 1:
            return DoublyMarkedError(
                f"{path}, line {line}: marked as both {names[0]} and {names[1]}. Give each image "
                "one class, or choose a column with "
                + columns.choices("label_column", (sheet.header[i] for i in free))
            )
    likeliest_first = sorted(free, key=flags.__contains__)
    return columns.ambiguous(path, "label", [sheet.header[i] for i in likeliest_first])


def label_columns(
    path: Path, sheet: Sheet, free: list[int], chosen: str | None
) -> dict[str, list[str]]:
    """Each row's label, for each column that there is a reason to take for labels."""
    header = sheet.header
    if chosen:
        found = columns.columns_named(header, chosen, columns.NO_NAMES)
        return {header[i]: _cells_as_labels(path, sheet, i) for i in found}
    named = [i for i in free if columns.is_named(header[i], columns.LABEL_NAMES)]
    named = columns.plainest(header, named)
    if not named and "annotationid" in map(plain_name, header):
        named = free
    flags = _flags(sheet, free)
    if len(flags) > 1 and {*named} <= {*flags}:
        marked = _marked(sheet, flags)
        counts = [len(names) for names in marked]
        if max(counts) == 1 and counts.count(1) > (0.9 if named else 0.5) * len(counts):
            return {ONE_HOT: [names[0] if names else "" for names in marked]}
    found_labels = {header[i]: _cells_as_labels(path, sheet, i) for i in named}
    return {name: labels for name, labels in found_labels.items() if any(labels)}


def listed_labels(path: Path, sheet: Sheet, image: int) -> list[str]:
    """The second of two columns that have no names."""
    return _cells_as_labels(path, sheet, 1 - image) if len(sheet.header) == 2 else []


def are_boxes(labels: Iterable[str]) -> bool:
    return any(re.fullmatch(r"([\d.]+[ ,]+){3,}[\d.]+", label[:60]) for label in labels)


def class_map(folder: Path, labels: set[str]) -> tuple[list[str], dict[str, str]]:
    """The JSON files beside a table that name its numbered classes, and those names."""
    numbers, maps = labels - {""}, {}
    for path in sorted(folder.glob("[!.]*.json")) if are_numbers(numbers) else ():
        if not (suggests_labels(path.stem) and path.is_file()):
            continue
        try:
            names = path.stat().st_size < _MAX_MAP_BYTES and json.loads(path.read_bytes())
        except (ValueError, RecursionError):
            raise InputError(f"{path} is not valid JSON. Mend it or move it away.") from None
        if not (isinstance(names, dict) and names and all(map(str.isdigit, names))):
            continue
        if all(isinstance(name, str) for name in names.values()):
            if missing := sorted(numbers - names.keys()):
                raise InputError(f"{path} has no name for the label {missing[0]}. Add one.")
            maps[path.name] = {number: clean(names[number]) for number in sorted(numbers)}
    if len({str(names) for names in maps.values()}) > 1:
        raise InputError(f"{folder}: {' and '.join(maps)} name the classes differently. Keep one.")
    return list(maps), next(iter(maps.values()), {})
