"""The rows of a CSV, TSV, text or xlsx file, one at a time and within limits."""

import csv
import json
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

from landrace.data.files import SUFFIXES
from landrace.util.errors import InputError

MAX_BYTES, MAX_ROWS, MAX_CELLS, MAX_LINE = 100_000_000, 1_000_000, 10_000_000, 1_000_000
IMAGE_SUFFIX = rf"(?i:{'|'.join(map(re.escape, SUFFIXES))})\b"
_PATH_AND_LABEL = re.compile(rf"(.*?{IMAGE_SUFFIX}|\S*)(?:[\s,;]+(.*))?")
_UNDECODED = re.compile("[\udc80-\udcff]")

Rows = Iterator[tuple[int, list[str]]]
"""Each with its line number."""


def check_limit(path: Path, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise InputError(f"{path} is past the limit of {limit:,} {unit} for a table.")


def text_lines(path: Path, strict: bool) -> Iterator[str]:
    """Without `strict`, bytes that are not text are let through, to see what a file is about."""
    with path.open("rb") as start:
        encoding = json.detect_encoding(start.read(4))
    number = 0
    try:
        with path.open(encoding=encoding, errors="surrogateescape") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE + 1), ""), 1):  # noqa: B007
                check_limit(path, len(line), MAX_LINE, "characters in a line")
                if strict and not line.isascii() and _UNDECODED.search(line):
                    raise UnicodeError
                yield line
    except UnicodeError:
        raise InputError(f"{path}, line {number}: not UTF-8 text. Save it as CSV UTF-8.") from None


def _separator(lines: list[str]) -> str:
    """The one that gives the most rows of equal width."""

    def evenness(separator: str) -> int:
        rows = csv.reader((line[:500] for line in lines), delimiter=separator)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    return max("\t;|,", key=evenness) if any(map(evenness, "\t;|,")) else ","


def text_rows(path: Path, strict: bool, is_header: Callable[[list[str]], bool]) -> Rows:
    """A .txt file whose first line is no table's header has a path and a label on each line."""
    rest = text_lines(path, strict)
    top = list(islice(rest, 200))
    separator, lines = _separator(top), chain(top, rest)
    if path.suffix.lower() == ".txt" and not (top and is_header(top[0].split(separator))):
        for number, line in enumerate(lines, 1):
            found = _PATH_AND_LABEL.fullmatch(line.strip())
            yield number, [cell.strip('"') for cell in found.groups("")] if found else [line, ""]
        return
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for row in reader:
            yield (number := reader.line_num), row
    except csv.Error:
        raise InputError(f"{path}, line {number + 1}: a quotation mark is never closed.") from None


def workbook_sheets(path: Path) -> Iterator[tuple[str, Rows]]:
    import openpyxl

    def text(value: object) -> str:
        whole = isinstance(value, float) and value.is_integer()
        return "" if value is None else f"{value:.0f}" if whole else str(value)

    def rows_of(values: Iterator[tuple[object, ...]]) -> Rows:
        try:
            yield from ((line, list(map(text, row))) for line, row in enumerate(values, 1))
        except (zipfile.BadZipFile, SyntaxError, LookupError, ValueError):
            raise damaged from None

    damaged = InputError(f"{path} is not an xlsx workbook. Save it as xlsx or CSV.")
    with path.open("rb") as file:
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            check_limit(path, size, MAX_BYTES, "bytes")
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except InputError:
            raise
        except (zipfile.BadZipFile, KeyError, SyntaxError, OSError, ValueError, TypeError):
            raise damaged from None
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            yield sheet.title, rows_of(sheet.iter_rows(values_only=True))
