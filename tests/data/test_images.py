import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from landrace.data.images import UnreadableImageError, open_image, resized
from landrace.recipes.layers import Shape

RAMP = np.linspace(0, 255, 96)
PIXELS = np.dstack([*np.meshgrid(RAMP, RAMP[:64]), np.full((64, 96), 90)]).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS)


def saved(image, kind, **options):
    pillow_heif.register_heif_opener()
    file = io.BytesIO()
    image.save(file, kind, **options)
    return io.BytesIO(file.getvalue())


def error(file, expected=PIXELS):
    return np.abs(np.asarray(open_image(file), float) - expected).mean()


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "MPO", {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
        ("RGBA", "PNG", {}),
        *[("RGB", kind, {}) for kind in ("WEBP", "TIFF", "BMP", "HEIF")],
    ],
)
def test_every_format_gives_the_picture(mode, kind, options):
    assert error(saved(PICTURE.convert(mode), kind, **options)) < 3


def test_palette_grey_and_sixteen_bits_keep_their_range():
    grey = PIXELS[..., :1]
    assert error(saved(PICTURE.quantize(), "PNG")) < 3
    assert error(saved(Image.fromarray(grey[..., 0]), "PNG"), grey) == 0
    for kind in ("PNG", "TIFF"):
        assert error(saved(Image.fromarray(grey[..., 0].astype(np.uint16) * 257), kind), grey) == 0


def test_what_is_hidden_by_transparency_is_not_seen():
    hidden = PICTURE.copy()
    hidden.putalpha(0)
    assert error(saved(hidden, "PNG"), 0) == 0


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF"])
def test_the_exif_tag_turns_it_upright(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert error(saved(PICTURE.transpose(Image.Transpose.ROTATE_90), kind, exif=exif.tobytes())) < 3


def test_a_large_jpeg_is_decoded_smaller_and_any_shape_is_stretched():
    image = open_image(saved(PICTURE.resize((4000, 3000)), "JPEG"))
    assert image.size == (1000, 750)
    shape = Shape(48, 64)
    assert np.abs(resized(image, shape).astype(float) - resized(PICTURE, shape)).mean() < 2


def test_unreadable_files_give_their_reason(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 2, 0, 0, 0)
    png = saved(PICTURE, "PNG").read()
    cases = {
        "empty file": b"",
        "truncated": saved(PICTURE, "JPEG").read()[:-200],
        "not an image": b"<html>",
        "past the limit of 250,000,000": png[:12]
        + header
        + struct.pack(">I", zlib.crc32(header))
        + png[33:],
    }
    for reason, content in cases.items():
        (tmp_path / "a.jpg").write_bytes(content)
        with pytest.raises(UnreadableImageError, match=reason):
            open_image(tmp_path / "a.jpg")
