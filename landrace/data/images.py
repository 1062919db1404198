"""The one image reader, shared by training, `predict` and `evaluate`."""

import os
import warnings
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from landrace.recipes.layers import Shape
from landrace.util.cache_folder import CACHE_NAME

Pixels = NDArray[np.uint8]

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".tif", ".tiff", ".bmp"}
    | {".heic", ".heif", ".gif"}
)
MAX_PIXELS = 250_000_000
# Large JPEGs are decoded at the smallest scale that keeps both sides at least this long.
DRAFT_SIDE = 512
_CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", CACHE_NAME})

# Pillow refuses at twice its setting, and its default would refuse a 200-megapixel phone.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", module=r"PIL\.")


class UnreadableImageError(Exception):
    """The message is the reason, such as 'empty file'."""


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, made by an operating system, or landrace's cache."""
    return name.startswith(".") or name.lower() in _CLUTTER


def is_image_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in SUFFIXES


def files_below(folder: Path) -> list[str]:
    """Relative paths of all files but clutter and runs. Links are followed, but not in a circle."""
    found: list[str] = []

    def visit(path: str, prefix: str, above: frozenset[str]) -> None:
        real = os.path.realpath(path)
        if real in above or (prefix and os.path.isfile(f"{path}/journal/00000000.json")):
            return
        with os.scandir(path) as entries:
            for entry in entries:
                if is_clutter(entry.name):
                    continue
                if entry.is_dir():
                    visit(entry.path, f"{prefix}{entry.name}/", above | {real})
                else:
                    found.append(prefix + entry.name)

    visit(str(folder), "", frozenset())
    return sorted(found)


@cache
def _formats() -> tuple[str, ...]:
    # Imported here, so that training from a cache needs no image codecs.
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return "JPEG", "PNG", "WEBP", "TIFF", "BMP", "HEIF", "GIF"


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips these at 255.
        values = np.asarray(image, np.float32)
        top = 65535 if image.mode != "F" else 1 if values.max() <= 1 else 255
        image = Image.fromarray((values * (255 / top)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image.convert("RGB")


def open_image(source: str | Path | IO[bytes]) -> Image.Image:
    """Decode to upright 8-bit RGB. Transparent pixels become black."""
    try:
        if isinstance(source, str | Path) and not os.path.getsize(source):
            raise UnreadableImageError("empty file")
        with Image.open(source, formats=_formats()) as image:
            image.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
            image.load()
            return _to_rgb(ImageOps.exif_transpose(image))
    except FileNotFoundError:
        raise UnreadableImageError("missing file") from None
    except UnidentifiedImageError:
        raise UnreadableImageError("not an image in a supported format") from None
    except Image.DecompressionBombError:
        raise UnreadableImageError(f"past the limit of {MAX_PIXELS:,} pixels") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise UnreadableImageError(f"truncated or unreadable: {error}") from None


def resized(image: Image.Image, shape: Shape) -> Pixels:
    """The whole image is stretched to the shape, so that no lesion is cropped away."""
    return np.asarray(image.resize((shape.width, shape.height), Image.Resampling.BILINEAR))
