"""Turn a table of any file type into a header and rows of text."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from landrace.data.files import is_image_name
from landrace.data.sources import rows as files
from landrace.data.sources.columns import IMAGE_NAMES, LABEL_NAMES, is_named
from landrace.data.sources.json_rows import json_rows
from landrace.data.sources.names import clean
from landrace.util.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".txt", ".json", ".jsonl")
_HEADER_WITHIN, _PEEKED_ROWS = 100, 400

Lines = list[tuple[int, list[str]]]


@dataclass
class Sheet:
    """A table as text, without its empty rows or any title above its header."""

    header: list[str]
    """Its names are empty if the file has no header."""
    rows: Lines
    """Each row with its line number, padded to the header's length."""

    def column(self, index: int) -> list[str]:
        return [cells[index] for _, cells in self.rows]

    def without_header(self) -> "Sheet":
        """For a table whose first row turned out to be data."""
        return Sheet([""] * len(self.header), [(1, self.header), *self.rows])


def _is_named_header(cells: list[str]) -> bool:
    named = any(is_named(cell, IMAGE_NAMES) or is_named(cell, LABEL_NAMES) for cell in cells)
    return named and sum(map(bool, cells)) > 1 and not any(map(is_image_name, cells))


def _header_at(rows: Lines) -> int | None:
    """The last row above the first file name, or else the first with a familiar column name."""
    top = [cells for _, cells in rows[:_HEADER_WITHIN]]
    first = next((i for i, cells in enumerate(top) if any(map(is_image_name, cells))), len(top))
    if named := [i for i, cells in enumerate(top[:first]) if _is_named_header(cells)]:
        return max(named, key=lambda i: sum(map(bool, top[i])))
    wide = [i for i, cells in enumerate(top[:first]) if sum(map(bool, cells)) > 1]
    above = wide or list(range(first))
    return None if not above else above[0] if first == len(top) else above[-1]


def _read_lines(path: Path, most: int | None) -> dict[str, Lines]:
    """The rows of each sheet that are not empty."""
    suffix, strict, cells_read, rows_read = path.suffix.lower(), not most, 0, 0
    if suffix == ".xlsx":
        sources = files.workbook_sheets(path)
    elif suffix in (".json", ".jsonl"):
        sources = iter([("", json_rows(path, strict, most))])
    else:
        sources = iter([("", files.text_rows(path, strict, _is_named_header))])
    sheets: dict[str, Lines] = {}
    for title, rows in sources:
        kept = sheets[title] = []
        for line, row in islice(rows, most):
            cells_read += len(row) or 1
            files.check_limit(path, cells_read, files.MAX_CELLS, "cells")
            if any(cells := list(map(clean, row))):
                kept.append((line, cells))
                files.check_limit(path, (rows_read := rows_read + 1) - 1, files.MAX_ROWS, "rows")
    return {title: rows for title, rows in sheets.items() if rows}


def _sheet(path: Path, rows: Lines, strict: bool) -> Sheet:
    at = _header_at(rows)
    header = [""] * len(rows[0][1]) if at is None else rows[at][1]
    body = rows[0 if at is None else at + 1 :]
    files.check_limit(path, len(header) * len(body), files.MAX_CELLS, "cells")
    for line, cells in body:
        # An open quotation mark swallows the rows below it.
        swallowed = (part for cell in cells if "\n" in cell for part in re.split("[\n\t,;|]", cell))
        if strict and (any(cells[len(header) :]) or any(map(is_image_name, swallowed))):
            raise InputError(
                f"{path}, line {line}: its cells do not fit the header's {len(header)} columns. "
                "Put quotation marks around any text that holds the separator, and close them."
            )
        cells[:] = (cells + [""] * (len(header) - len(cells)))[: len(header)]
    return Sheet(header, [row for row in body if row[1] != header])


def read_sheet(path: Path, peek: bool = False) -> Sheet:
    """The one table in a file. To `peek` is to read its first rows, whatever is wrong below."""
    if not peek:
        files.check_limit(path, path.stat().st_size, files.MAX_BYTES, "bytes")
    sheets = _read_lines(path, _PEEKED_ROWS if peek else None)
    headers = {title: rows[_header_at(rows) or 0][1] for title, rows in sheets.items()}
    named = [title for title, header in headers.items() if _is_named_header(header)]
    titles = named or [t for t, header in headers.items() if all(header[:2])] or list(sheets)
    if len(titles) > 1 and not peek:
        raise InputError(f"{path} has a table in each of {', '.join(titles)}. Keep just one.")
    return _sheet(path, sheets[titles[0]], not peek) if titles else Sheet([], [])
