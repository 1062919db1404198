"""Limits that bound memory and time, damaged containers, and work that is not done twice."""

import io
import os
import resource
import shutil
import struct
import sys
import tarfile
import zipfile
import zlib

import numpy as np
import pytest

from landrace.data import cache, survey
from landrace.data.loading import load_dataset
from landrace.data.synthetic import draw_dataset
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError
from tests.support.commands import cli
from tests.support.layouts import listed, photos, write

CAP_BYTES, CAP_SECONDS = 2_000_000_000, 120


@pytest.fixture
def data(leaves, tmp_path):
    yield shutil.copytree(leaves, tmp_path / "leaves")
    shutil.rmtree(tmp_path)


def capped_audit(data, code):
    """The caps are on the process's own memory and processor time, so a busy machine passes."""
    if sys.platform != "linux":
        pytest.skip("only Linux enforces the cap on memory")

    def cap():
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
        resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CAP_SECONDS, CAP_SECONDS))

    done = cli("audit", data, code=code, preexec_fn=cap)
    return " ".join((done.stdout + done.stderr).split())


def grey_png(side, channels):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    packer, row = zlib.compressobj(1), b"\0" + b"\x80" * side * channels
    pixels = b"".join(packer.compress(row) for _ in range(side)) + packer.flush()
    header = struct.pack(">IIBBBBB", side, side, 8, {1: 0, 4: 6}[channels], 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "head", "row", "rows", "message"),
    [
        ("l.csv", "file,label\n", "rust000.jpg,a\n", 7_500_000, "100,000,000 bytes"),
        ("l.csv", "file,label\n", "rust000.jpg,a\n", 1_100_000, "1,000,000 rows"),
        (
            "l.csv",
            "file,label" + ",note" * 98 + "\n",
            "rust000.jpg" + ",ab" * 99 + "\n",
            110_000,
            "cells",
        ),
        ("l.csv", "file,label\nrust000.jpg", ",", 90_000_000, "in a line"),
        ("l.json", '[{"image": "rust000.jpg"}', ",[]", 30_000_000, "10,000,000 values"),
    ],
    ids=["bytes", "rows", "cells", "line", "values"],
)
def test_a_table_past_a_limit_is_refused_within_the_caps(data, name, head, row, rows, message):
    (data / name).write_text(head + row * rows)
    assert message in capped_audit(data / name, 2)


@pytest.mark.slow
def test_the_largest_images_and_a_huge_unrelated_table_stay_within_the_caps(data):
    largest = grey_png(10_400, 4)
    write(data, {f"synthetic rust/large{n}.png": largest + bytes(n) for n in range(2)})
    write(
        data,
        {
            "synthetic rust/past.png": grey_png(15_000, 1),
            "log.csv": "day,heat\n" + "12,30\n" * 30_000_000,
        },
    )
    printed = capped_audit(data, 0)
    assert "82 images" in printed and "past.png: past the limit of 110,000,000 pixels" in printed


def test_a_link_to_itself_is_named(data):
    for name in ("synthetic rust/loop.jpg", "loop", "loop.csv"):
        (data / name).symlink_to(data / name)
    skipped = load_dataset(str(data), DataOptions()).skipped
    assert [reason for _, reason in skipped] == ["a link that leads to itself"] * 3
    with pytest.raises(InputError, match="a link that leads to itself"):
        listed(data / "loop")


@pytest.mark.parametrize("extra", [0, 100])
def test_a_tar_that_is_cut_between_members_is_refused(tmp_path, extra):
    with tarfile.open(fileobj=(whole := io.BytesIO()), mode="w") as archive:
        archive.add(write(tmp_path / "data", photos("{label}/{n}.jpg")), "data")
    whole.seek(0)
    with tarfile.open(fileobj=whole) as archive:
        cut = archive.getmembers()[-3].offset + extra
    (tmp_path / "a.tar").write_bytes(whole.getvalue()[:cut])
    with pytest.raises(InputError, match="damaged, incomplete"):
        listed(tmp_path / "a.tar")


@pytest.mark.parametrize("names", [("a", "a/b.jpg"), ("a/b.jpg", "a"), ("a", "a/b/c.jpg")])
def test_a_zip_that_has_a_name_as_file_and_folder_is_refused(tmp_path, names):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in names:
            archive.writestr(name, b"x")
    with pytest.raises(InputError, match="both a file and a folder"):
        listed(tmp_path / "a.zip")


def test_added_photographs_are_the_only_ones_read(data, tmp_path, monkeypatch):
    shape, opened, real = Shape(40, 40), [], cache.opened
    load_dataset(str(data), DataOptions()).cache([shape])
    draw_dataset(data.parent / "more", per_class=2, side=64, seed=1)
    added = {
        str(shutil.copy(f, data / f.parent.name / f"new-{f.name}"))
        for f in tmp_path.glob("more/*/*")
    }
    for module in (cache, survey):
        monkeypatch.setattr(module, "opened", lambda file: opened.append(file) or real(file))
    dataset = load_dataset(str(data), DataOptions())
    grown = np.load(dataset.cache([shape])[shape])
    assert sorted(opened) == sorted([*added] * 2)
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path / "empty"))
    afresh = load_dataset(str(data), DataOptions())
    assert afresh.manifest() == dataset.manifest()
    assert np.array_equal(np.load(afresh.cache([shape])[shape]), grown)
