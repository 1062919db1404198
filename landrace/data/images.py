"""The one image reader, shared by training, `predict` and `evaluate`."""

import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from hashlib import sha256
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from landrace.data.files import UNSUPPORTED_SUFFIXES, is_circular_link, suffix_of
from landrace.recipes.layers import Shape
from landrace.util.seeds import digest

Pixels = NDArray[np.uint8]
Source = str | Path | IO[bytes]

MAX_PIXELS = 250_000_000
MAX_DECODED_PIXELS = 110_000_000
"""Only a baseline JPEG can be decoded without holding all of its pixels."""
# Large JPEGs are decoded at the smallest scale that keeps both sides at least this long.
DRAFT_SIDE = 512
_ONE_AT_A_TIME_FROM, _STRIP_PIXELS = 16_000_000, 4_000_000
_large_image = threading.Lock()

# Pillow refuses at twice its setting, and its default would refuse a 200-megapixel phone.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
warnings.filterwarnings("ignore", module=r"PIL\.")


class UnreadableImageError(Exception):
    """The message is the reason, such as 'empty file'."""


def resized(image: Image.Image, shape: Shape) -> Pixels:
    """The whole image is stretched to the shape, so that no lesion is cropped away."""
    return np.asarray(image.resize((shape.width, shape.height), Image.Resampling.BILINEAR))


def _strips(image: Image.Image) -> Iterator[tuple[int, Image.Image]]:
    """Each with its top row. Work on a large image goes by strips, which copies little."""
    rows = max(1, _STRIP_PIXELS // image.width)
    for top in range(0, image.height, rows):
        box = (0, top, image.width, min(top + rows, image.height))
        yield top, image if rows >= image.height else image.crop(box)


@lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> Any:
    """None for a profile that is damaged, or that is of another kind of image."""
    from PIL import ImageCms

    try:
        return ImageCms.buildTransform(
            io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB"
        )
    except ImageCms.PyCMSError:
        return None


@dataclass
class Photo:
    """A decoded image, upright."""

    rgb: Image.Image
    """Eight bits a channel, as the file has them. Transparent pixels are black."""
    decoded: Image.Image
    profile: bytes
    taken: str
    """The EXIF time of capture. Other tags tell only when the file was written."""

    @property
    def identity(self) -> str:
        """A name for the pixels, whatever file holds them."""
        hashed = sha256()
        for _, strip in _strips(self.rgb):
            hashed.update(strip.tobytes())
        return digest(self.rgb.size, hashed.hexdigest())

    def pixels(self, shape: Shape, colour_profiles: bool = True) -> Pixels:
        """What a network is given."""
        mode = {b"CMYK": "CMYK", b"GRAY": "L"}.get(self.profile[16:20], "RGB")
        if not (colour_profiles and self.profile and (to_srgb := _to_srgb(self.profile, mode))):
            return resized(self.rgb, shape)
        source = self.decoded if mode == self.decoded.mode == "CMYK" else self.rgb
        small = source.resize((shape.width, shape.height), Image.Resampling.BILINEAR)
        return np.asarray(to_srgb.apply(small.convert(mode)))


@cache
def _formats() -> tuple[str, ...]:
    # Imported here, so that training from a cache needs no image codecs.
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return "JPEG", "PNG", "WEBP", "TIFF", "BMP", "AVIF", "HEIF", "GIF"


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "RGB" and not image.has_transparency_data:
        return image
    white = 65535 if image.mode != "F" else 1 if np.max(image.getextrema()) <= 1 else 255
    rgb = Image.new("RGB", image.size)
    for top, strip in _strips(image):
        if strip.mode.startswith("I") or strip.mode == "F":
            # Pillow's own conversion clips these at 255.
            values = np.asarray(strip, np.float32) * (255 / white)
            strip = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
        if strip.has_transparency_data:
            backdrop = Image.new("RGBA", strip.size, "black")
            strip = Image.alpha_composite(backdrop, strip.convert("RGBA"))
        rgb.paste(strip.convert("RGB"), (0, top))
    return rgb


def _unknown_format(source: Source) -> str:
    """Pillow takes a TIFF with samples that it cannot decode for no image at all."""
    with suppress(OSError, SyntaxError, TypeError, KeyError), open(source, "rb") as file:  # type: ignore[arg-type]
        tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(8))
        file.seek(tags.next)
        tags.load(file)
        bits = tags[ExifTags.Base.BitsPerSample]
        kind = "floats" if 3 in tags.get(ExifTags.Base.SampleFormat, ()) else "whole numbers"
        return f"a TIFF with {len(bits)} bands of {bits[0]}-bit {kind}; save it as 8-bit RGB"
    return "not an image in a supported format"


def _check_file(path: str | Path) -> None:
    if not os.path.exists(path):
        circular = is_circular_link(path)
        raise UnreadableImageError("a link that leads to itself" if circular else "missing file")
    if not os.path.getsize(path):
        raise UnreadableImageError("empty file")
    if (suffix := suffix_of(str(path))) in UNSUPPORTED_SUFFIXES:
        raise UnreadableImageError(f"the format {suffix} is not supported; save it as JPEG or PNG")


def _decode(source: Source, stack: ExitStack) -> Photo:
    image = stack.enter_context(Image.open(source, formats=_formats()))
    whole = image.width * image.height
    image.draft(None, (DRAFT_SIDE, DRAFT_SIDE))
    held = whole if image.info.get("progressive") else image.width * image.height
    if held > MAX_DECODED_PIXELS:
        raise UnreadableImageError(f"past the limit of {MAX_DECODED_PIXELS:,} pixels")
    if held > _ONE_AT_A_TIME_FROM:
        stack.enter_context(_large_image)
        stack.callback(image.close)
    taken = ""
    with suppress(SyntaxError, ValueError, TypeError, OSError, KeyError):
        # A TIFF's tags are read from its file, which loading closes.
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
        taken = str(tags.get(ExifTags.Base.DateTimeOriginal, ""))
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    rgb, profile = _to_rgb(image), image.info.get("icc_profile")
    stack.callback(rgb.close)
    return Photo(rgb, image, profile if isinstance(profile, bytes) else b"", taken)


@contextmanager
def opened(source: Source) -> Iterator[Photo]:
    """Its pixels last only as long as the block, and one large image is held at a time."""
    with ExitStack() as stack:
        try:
            if isinstance(source, str | Path):
                _check_file(source)
            photo = _decode(source, stack)
        except UnidentifiedImageError:
            raise UnreadableImageError(_unknown_format(source)) from None
        except Image.DecompressionBombError:
            raise UnreadableImageError(f"past the limit of {MAX_PIXELS:,} pixels") from None
        except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
            raise UnreadableImageError(f"truncated or unreadable: {error}") from None
        yield photo


def read_pixels(source: Source, shape: Shape, colour_profiles: bool = True) -> Pixels:
    with opened(source) as photo:
        return photo.pixels(shape, colour_profiles)
