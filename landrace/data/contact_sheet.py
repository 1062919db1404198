"""Contact sheets: of the copies that were found, and of the labels to check."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from landrace.data.dataset import Dataset
from landrace.data.images import read_pixels
from landrace.data.sample import Sample
from landrace.recipes.layers import Shape

SHEET_MARK = b"landrace contact sheet"
_SIDE, _CAPTION, _GAP, _PER_ROW = 128, 42, 8, 6

Captioned = tuple[Sample, Sequence[str]]


def contact_sheet(sets: Sequence[Sequence[Captioned]]) -> bytes | None:
    """A JPEG in which each set of images stands together, or None if there is no set."""
    if not sets:
        return None
    across = min(_PER_ROW, max(map(len, sets)))
    blocks = max(1, _PER_ROW // across)
    block_width, height = across * (_SIDE + 2) + 3 * _GAP, _SIDE + _CAPTION + _GAP
    sheet = Image.new("RGB", (blocks * block_width, -(-len(sets) // blocks) * height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(10)
    for number, same in enumerate(sets):
        for column, (sample, caption) in enumerate(same[:across]):
            x = number % blocks * block_width + column * (_SIDE + 2) + _GAP
            y = number // blocks * height + _GAP
            pixels = read_pixels(sample.entry.file, Shape(_SIDE, _SIDE))
            sheet.paste(Image.fromarray(pixels), (x, y))
            lines = (" ".join(line.split())[:23] for line in (sample.entry.path[-22:], *caption))
            pen.multiline_text((x, y + _SIDE + 1), "\n".join(lines), "black", font, spacing=2)
    file = io.BytesIO()
    sheet.save(file, "JPEG", quality=85, comment=SHEET_MARK)
    return file.getvalue()


def copies_sheet(dataset: Dataset, most: int = 60) -> bytes | None:
    """The largest sets of copies, after those whose labels conflict."""
    sets = sorted(dataset.copies(), key=lambda same: len({s.label for s in same}) == 1)[:most]
    return contact_sheet(
        [[(s, [f"{s.split or 'left out'}: {s.label}"]) for s in same] for same in sets]
    )
