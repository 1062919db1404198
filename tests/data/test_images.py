import io
import shutil
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageCms

from landrace.data.images import UnreadableImageError, opened, read_pixels, resized
from landrace.data.loading import load_dataset
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError

RAMP = np.linspace(0, 255, 96)
PIXELS = np.dstack([*np.meshgrid(RAMP, RAMP[:64]), np.full((64, 96), 90)]).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS)


def saved(image, kind, **options):
    pillow_heif.register_heif_opener()
    file = io.BytesIO()
    image.save(file, kind, **options)
    return io.BytesIO(file.getvalue())


def open_image(file):
    with opened(file) as photo:
        return photo.rgb.copy()


def error(file, expected=PIXELS):
    return np.abs(np.asarray(open_image(file), float) - expected).mean()


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "MPO", {"save_all": True, "append_images": [Image.new("RGB", (8, 8))]}),
        ("RGBA", "PNG", {}),
        *[("RGB", kind, {}) for kind in ("WEBP", "TIFF", "BMP", "HEIF", "AVIF")],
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


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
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


def swapped_profile():
    """Says that the first channel is blue and the last is red."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "TIFF", "AVIF"])
def test_a_colour_profile_is_applied_unless_the_recipe_says_not(kind):
    def read(profile, applied=True):
        file = saved(Image.fromarray(PIXELS[..., ::-1]), kind, icc_profile=profile)
        return read_pixels(file, Shape(64, 96), applied).astype(float)

    assert np.abs(read(swapped_profile()) - PIXELS).mean() < 3
    for unchanged in (read(swapped_profile(), applied=False), read(b"damaged")):
        assert np.abs(unchanged - PIXELS[..., ::-1]).mean() < 3


def test_the_cache_follows_a_profile_and_the_images_name_does_not(leaves, tmp_path):
    def cached(**options):
        dataset = load_dataset(str(data), DataOptions(**options))
        return dataset.fingerprint, dataset.cache([Shape(32, 32)])[Shape(32, 32)].read_bytes()

    data = shutil.copytree(leaves, tmp_path / "leaves")
    PICTURE.save(data / "synthetic rust/a.png")
    before = cached()
    PICTURE.save(data / "synthetic rust/a.png", icc_profile=swapped_profile())
    assert cached(colour_profiles=False) == before
    assert cached()[0] == before[0] and cached()[1] != before[1]


def test_twelve_bits_floats_and_raw_files_are_named(leaves, tmp_path):
    data = shutil.copytree(leaves, tmp_path / "leaves")
    Image.fromarray(PIXELS[..., 0].astype(np.uint16) * 16).save(data / "synthetic rust/dark.png")
    cv2.imwrite(str(data / "synthetic rust/a.tif"), PIXELS / np.float32(255), [259, 1])
    dataset = load_dataset(str(data), DataOptions())
    assert "Nearly black: 1 image (synthetic rust/dark.png)" in dataset.notes[0]
    assert "3 bands of 32-bit floats" in dataset.skipped[0][1]
    (data / "scab").mkdir()
    (data / "scab/a.NEF").write_text("raw")
    with pytest.raises(InputError, match=r"no image of scab .* format \.nef is not supported"):
        load_dataset(str(data), DataOptions())
