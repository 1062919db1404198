"""Find the column of a table that names the images, which shows whether it is about them."""

import re
from itertools import pairwise
from pathlib import Path

from landrace.data.files import is_image_name
from landrace.data.sources import columns
from landrace.data.sources.columns import ambiguous, is_named
from landrace.data.sources.locate import Locator
from landrace.data.sources.names import plain_name, suggests_labels
from landrace.data.sources.sheets import Sheet
from landrace.util.errors import InputError

_ADDRESS = re.compile(r"(https?|s3|gs)://", re.IGNORECASE)


class UnrelatedTableError(InputError):
    """The file does not list these images."""


class MissingImagesError(UnrelatedTableError):
    """The file gives labels, groups or splits to images, none of which is here."""


def _names_files(cells: list[str]) -> bool:
    return sum(is_image_name(cell.partition("?")[0]) for cell in cells) > len(cells) / 2


def is_row_numbers(name: str, cells: list[str]) -> bool:
    """Whether a column only counts upwards, and its name does not say that it is of images."""
    if is_named(name, columns.IMAGE_NAMES) and plain_name(name) != "id":
        return False
    digits = all(cell.isdecimal() and len(cell) < 9 for cell in cells)
    return digits and all(int(b) == int(a) + 1 for a, b in pairwise(cells))


def _nothing_matches(path: Path, sheet: Sheet, locator: Locator) -> InputError:
    cells = sheet.rows[0][1]
    named = [c for name, c in zip(sheet.header, cells, strict=True) if plain_name(name) != "id"
             and (is_image_name(c) or is_named(name, columns.IMAGE_NAMES))]  # fmt: skip
    usual = (columns.LABEL_NAMES, columns.GROUP_NAMES, columns.SPLIT_NAMES)
    has_facts = any(columns.columns_named(sheet.header, None, names) for names in usual)
    has_facts |= not any(sheet.header) or suggests_labels(path.stem)
    kind = MissingImagesError if named and has_facts else UnrelatedTableError
    if address := next(filter(_ADDRESS.match, named), None):
        return kind(
            f"{path} gives web addresses, such as {address}, and landrace does not download "
            "images. Download them beside the table, and add a column with each file's name."
        )
    return kind(
        f"{path}: no column names an image in or below {locator.root}"
        + (f", where there is no {named[0]}" if named else "")
        + ". Say where the images are with --set image_folder=FOLDER, or which column names "
        "them with --set image_column=NAME."
    )


def image_column(path: Path, sheet: Sheet, chosen: str | None, locator: Locator, base: str) -> int:
    """The column that the user chose, or else the one whose cells name files that exist."""
    if not sheet.rows:
        kind = InputError if "label" in path.stem.lower() else UnrelatedTableError
        raise kind(f"{path} has no rows of images and labels.")
    if (
        index := columns.pick_column(path, sheet.header, "image", chosen, columns.NO_NAMES)
    ) is not None:
        return index
    step = max(1, len(sheet.rows) // 200)
    cells = dict(enumerate(map(list, zip(*(row for _, row in sheet.rows[::step]), strict=True))))
    usual = columns.columns_named(sheet.header, None, columns.IMAGE_NAMES)
    with_suffix = [i for i in cells if _names_files(cells[i])]
    # Numbers match numbered files by chance, so they need the column's name and no better rival.
    numbers = {i for i in cells if all(cell.isdecimal() or not cell for cell in cells[i])}
    bare_ids = {i for i in numbers if plain_name(sheet.header[i]) == "id"}
    usual = [i for i in usual if not (i in bare_ids and with_suffix)]
    for indexes in (usual, [i for i in cells if i not in numbers][:100]):
        found = {i: locator.matches(cells[i], base) for i in indexes}
        hits = {i: sum(map(bool, files)) for i, files in found.items()}
        sure = {*with_suffix, *usual} - bare_ids
        hits = {i: n for i, n in hits.items() if n > (0 if i in sure else len(cells[i]) / 2)}
        best = [i for i in hits if hits[i] > max(hits.values()) / 2]
        # Columns that name the same files, such as an id and a path, are one answer.
        exact = min(best, key=lambda i: sum(map(len, found[i])) - 2 * hits[i], default=None)
        if exact is None:
            continue
        pairs = (pair for i in best for pair in zip(found[exact], found[i], strict=True))
        if any(own and other and not {*own} <= {*other} for own, other in pairs):
            raise ambiguous(path, "image", [sheet.header[i] for i in best])
        return exact
    raise _nothing_matches(path, sheet, locator)
