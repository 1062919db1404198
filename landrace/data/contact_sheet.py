"""A contact sheet of the copies that were found, one set to a row."""

import io

from PIL import Image, ImageDraw, ImageFont

from landrace.data.dataset import Dataset
from landrace.data.images import open_image, resized
from landrace.recipes.layers import Shape

SHEET_MARK = b"landrace contact sheet"
_SIDE, _CAPTION, _GAP, _PER_ROW = 128, 30, 8, 6


def contact_sheet(dataset: Dataset, most: int = 60) -> bytes | None:
    """A JPEG of the largest sets, after those whose labels conflict. None without copies."""
    sets = sorted(dataset.copies(), key=lambda same: len({s.label for s in same}) == 1)[:most]
    if not sets:
        return None
    across = min(_PER_ROW, max(map(len, sets)))
    blocks = max(1, _PER_ROW // across)
    block_width, height = across * (_SIDE + 2) + 3 * _GAP, _SIDE + _CAPTION + _GAP
    sheet = Image.new("RGB", (blocks * block_width, -(-len(sets) // blocks) * height), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(10)
    for number, same in enumerate(sets):
        for column, sample in enumerate(same[:across]):
            x = number % blocks * block_width + column * (_SIDE + 2) + _GAP
            y = number // blocks * height + _GAP
            sheet.paste(
                Image.fromarray(resized(open_image(sample.entry.file), Shape(_SIDE, _SIDE))), (x, y)
            )
            caption = f"{sample.entry.path[-22:]}\n{sample.split or 'left out'}: {sample.label}"
            lines = "\n".join(line[:23] for line in caption.splitlines()[:2])
            pen.multiline_text((x, y + _SIDE + 1), lines, "black", font, spacing=2)
    file = io.BytesIO()
    sheet.save(file, "JPEG", quality=85, comment=SHEET_MARK)
    return file.getvalue()
