"""Print results. Users' text is never read as markup or as terminal codes."""

import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_MOST_RICH_ROWS = 200
_NUMERIC = re.compile(r"[\d.,%()± /]+(to[\d. )]+)?[kMG]?|-?|unscored")


def console(stderr: bool = False) -> Console:
    """A console without markup. Into a pipe it is wide, so that table rows stay on one line."""
    made = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 250
    return made


def printable(text: object) -> str:
    """Text without the control characters that a terminal would act on."""
    return _CONTROL.sub("?", str(text))


def say(text: str, stderr: bool = False) -> None:
    console(stderr).print(printable(text), soft_wrap=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Columns of numbers are aligned to the right, and None is shown as a dash."""
    cells = [["-" if cell is None else printable(cell) for cell in row] for row in rows]
    made = Table(box=None, header_style="bold", pad_edge=False, padding=(0, 1))
    for column, name in enumerate(header):
        numeric = all(_NUMERIC.fullmatch(row[column]) for row in cells)
        made.add_column(printable(name), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        made.add_row(*row)
    return made


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """rich takes a second for every thousand rows, so a long table is printed plainly."""
    if len(rows) <= _MOST_RICH_ROWS:
        console().print(table(header, rows))
        return
    cells = [["-" if cell is None else printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(set_cell_size, row, widths)).rstrip())


def command(*words: object) -> str:
    """A command that can be pasted into this system's shell."""
    texts = [str(word) for word in words]
    return subprocess.list2cmdline(texts) if os.name == "nt" else shlex.join(texts)
