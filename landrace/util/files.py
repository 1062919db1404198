"""Writes that are whole or absent, and that replace only what landrace wrote."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from mmap import ACCESS_READ, mmap
from pathlib import Path
from uuid import uuid4

from landrace.util.errors import InputError, LandraceError


def is_scratch(name: str) -> bool:
    """Whether this is the name of a write that `atomic_write` has not finished."""
    return bool(re.fullmatch(r"\.[0-9a-f]{12}\.part", os.path.basename(name)))


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """A scratch path for a file or folder, which becomes `path` once the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex[:12]}.part")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    """Remove a file, a link or a whole folder, if it exists. The caller must know it is ours."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def size_on_disk(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file() and not file.is_symlink())


def in_units(size: float) -> str:
    """Bytes as text, such as `40 MB` or `1.2 GB`."""
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def require_space(folder: Path, size: int, purpose: str) -> None:
    """Raise unless `size` bytes are free in `folder`. `purpose` starts the message."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise LandraceError(
            f"{purpose} needs {in_units(size)} in {folder}, which has {in_units(free)} free. "
            "Free some space with `landrace clean`, or set LANDRACE_CACHE to a larger disk."
        )


def write_outputs(files: Mapping[Path, bytes], mark: bytes) -> None:
    """Write where the user asked, over nothing but earlier outputs, which hold the same `mark`."""
    for path in files:
        if path.is_dir() or (path.is_file() and path.stat().st_size and not _holds(path, mark)):
            raise InputError(
                f"{path} was not written by landrace. Move it, or choose another name."
            )
    for path, content in files.items():
        with atomic_write(path) as scratch:
            scratch.write_bytes(content)


def _holds(path: Path, mark: bytes) -> bool:
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        return content.find(mark) >= 0
