"""List the files below a folder, and tell from their names which are images."""

import os
from collections.abc import Iterable
from pathlib import Path

from landrace.util.cache_folder import CACHE_NAME
from landrace.util.errors import InputError

SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .webp .tif .tiff .bmp .heic .heif .avif .gif".split()
)
UNSUPPORTED_SUFFIXES = frozenset(
    ".dng .cr2 .cr3 .nef .arw .raf .orf .rw2 .jxl .jp2 .ppm .pgm .dcm .exr .tga".split()
)
"""Photographs that cannot be decoded. They count as unreadable, so that none vanishes."""
MAX_DEPTH = 64
_CLUTTER = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", CACHE_NAME})


def is_clutter(name: str) -> bool:
    """Whether a file or folder is hidden, made by an operating system, or landrace's cache."""
    return name.startswith(".") or name.lower() in _CLUTTER


def suffix_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def without_suffix(path: str) -> str:
    return os.path.splitext(path)[0]


def stem_of(path: str) -> str:
    return without_suffix(os.path.basename(path))


def is_image_name(name: str) -> bool:
    return suffix_of(name) in SUFFIXES or suffix_of(name) in UNSUPPORTED_SUFFIXES


def images_among(files: Iterable[str]) -> list[str]:
    """A camera's raw file is left out if the same shot lies beside it in a readable format."""
    images = list(filter(is_image_name, files))
    readable = {without_suffix(image) for image in images if suffix_of(image) in SUFFIXES}
    return [i for i in images if suffix_of(i) in SUFFIXES or without_suffix(i) not in readable]


def is_circular_link(path: str | Path) -> bool:
    return os.path.islink(os.path.realpath(path))


def files_below(folder: Path) -> list[str]:
    """Relative paths of all files but clutter and runs. Links are followed, but not in a circle."""
    found: list[str] = []

    def visit(path: str, prefix: str, above: frozenset[str]) -> None:
        real = os.path.realpath(path)
        if real in above or (prefix and os.path.isfile(f"{path}/journal/00000000.json")):
            return
        if len(above) > MAX_DEPTH:
            raise InputError(
                f"{folder} has folders more than {MAX_DEPTH} deep, which is the limit."
            )
        with os.scandir(path) as entries:
            for entry in entries:
                if is_clutter(entry.name):
                    continue
                if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
                    visit(entry.path, f"{prefix}{entry.name}/", above | {real})
                else:
                    found.append(prefix + entry.name)

    visit(str(folder), "", frozenset())
    return sorted(found)
