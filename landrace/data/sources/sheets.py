"""Turn a CSV, TSV or xlsx file into a header and rows of text."""

import csv
import io
import json
import re
import zipfile
from collections import Counter
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from landrace.data.images import is_image_name
from landrace.data.sources.columns import IMAGE_NAMES, LABEL_NAMES, plain_name
from landrace.data.sources.listing import clean
from landrace.util.errors import InputError

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_TABLE_BYTES = 1_000_000_000
_HEADER_WITHIN = 100

Rows = list[tuple[int, list[str]]]


@dataclass
class Sheet:
    """A table as text, without its empty rows or any title above its header."""

    header: list[str]
    rows: Rows
    """Each row with its line number, padded to the header's length."""

    def column(self, index: int) -> list[str]:
        return [cells[index] for _, cells in self.rows]


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_TABLE_BYTES:,} bytes for a table.")


def _text_rows(path: Path) -> Rows:
    """The separator is the one that gives the most rows of equal width."""
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save it as CSV UTF-8.") from None

    def evenness(separator: str) -> int:
        rows = csv.reader(io.StringIO(text[:100_000], newline=None), delimiter=separator)
        widths = Counter(len(row) for row in islice(rows, 2 * _HEADER_WITHIN) if len(row) > 1)
        return max(widths.values(), default=0)

    separator = max("\t;|,", key=evenness)
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows: Rows = []
    try:
        for row in reader:
            rows.append((reader.line_num, row))
    except csv.Error:
        line = rows[-1][0] + 1 if rows else 1
        raise InputError(f"{path}, line {line}: a quotation mark is never closed.") from None
    return rows


def _workbook_sheets(path: Path) -> dict[str, Rows]:
    import openpyxl

    def text(value: object) -> str:
        whole = isinstance(value, float) and value.is_integer()
        return "" if value is None else f"{value:.0f}" if whole else str(value)

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file:
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = enumerate(sheet.iter_rows(values_only=True), 1)
                sheets[sheet.title] = [(line, list(map(text, row))) for line, row in rows]
            return sheets
    except (zipfile.BadZipFile, KeyError, SyntaxError):
        raise InputError(f"{path} is not an xlsx workbook. Save it as xlsx or CSV.") from None


def _is_named_header(cells: list[str]) -> bool:
    named = any(plain_name(cell) in IMAGE_NAMES | LABEL_NAMES for cell in cells)
    return named and sum(map(bool, cells)) > 1 and not any(map(is_image_name, cells))


def _header_at(rows: Rows) -> int | None:
    """The last row above the first file name, or else the first with a familiar column name."""
    top = [cells for _, cells in rows[:_HEADER_WITHIN]]
    first = next((i for i, cells in enumerate(top) if any(map(is_image_name, cells))), len(top))
    named = [i for i, cells in enumerate(top[:first]) if _is_named_header(cells)]
    if named:
        return max(named, key=lambda i: sum(map(bool, top[i])))
    wide = [i for i, cells in enumerate(top[:first]) if sum(map(bool, cells)) > 1]
    return None if not wide else wide[0] if first == len(top) else wide[-1]


def read_sheet(path: Path) -> Sheet:
    """The one table in a file. A workbook with a table on several sheets is refused."""
    _check_size(path, path.stat().st_size)
    raw = _workbook_sheets(path) if path.suffix.lower() == ".xlsx" else {"": _text_rows(path)}
    sheets = {
        title: [(line, cells) for line, row in rows if any(cells := list(map(clean, row)))]
        for title, rows in raw.items()
    }
    headed = {title: at for title, rows in sheets.items() if (at := _header_at(rows)) is not None}
    named = [title for title, at in headed.items() if _is_named_header(sheets[title][at][1])]
    titles = named or list(headed)
    if not titles:
        raise InputError(f"{path} has no header row. Add one, such as: image,label")
    if len(titles) > 1:
        raise InputError(f"{path} has a table in each of {', '.join(titles)}. Keep just one.")
    rows, at = sheets[titles[0]], headed[titles[0]]
    header, body = rows[at][1], []
    for line, cells in rows[at + 1 :]:
        # An open quotation mark swallows the rows below it.
        swallowed = (part for cell in cells if "\n" in cell for part in re.split("[\n\t,;|]", cell))
        if any(cells[len(header) :]) or any(map(is_image_name, swallowed)):
            raise InputError(
                f"{path}, line {line}: its cells do not fit the header's {len(header)} columns. "
                "Put quotation marks around any text that holds the separator, and close them."
            )
        if cells != header:
            body.append((line, (cells + [""] * len(header))[: len(header)]))
    return Sheet(header, body)
