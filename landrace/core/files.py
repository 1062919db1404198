"""The cache folder, and writes that are whole or absent."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from landrace.core.errors import LandraceError


def cache_folder(*parts: str) -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    root = os.environ.get("LANDRACE_CACHE") or Path(caches, "landrace")
    folder = Path(root).absolute().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """A scratch path for a file or folder, which becomes `path` once the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex[:12]}.part")
    try:
        yield scratch
        os.replace(scratch, path)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def size_on_disk(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


def in_units(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def require_space(folder: Path, size: int, purpose: str) -> None:
    free = shutil.disk_usage(folder).free
    if size > free:
        raise LandraceError(
            f"{purpose} needs {in_units(size)} in {folder}, which has {in_units(free)} free. "
            "Free some space with `landrace clean`, or set LANDRACE_CACHE to a larger disk."
        )


@contextmanager
def cache_in_use() -> Iterator[None]:
    """Keeps `clear_cache` away while the block lasts."""
    with FileLock(cache_folder("in-use") / f"{uuid4().hex}.lock"):
        yield


def clear_cache() -> int:
    """Returns the bytes freed. Only landrace's own folders are touched."""
    for path in cache_folder("in-use").iterdir():
        try:
            FileLock(path, timeout=0).acquire().lock.release()
        except Timeout:
            raise LandraceError("A running landrace is using the cache. Clean after it.") from None
    freed = 0
    for name in (
        "images",
        "surveys",
        "unpacked",
        "remote",
        "fetched",
        "scratch",
        "mlflow",
        "in-use",
    ):
        freed += size_on_disk(cache_folder(name))
        remove(cache_folder(name))
    return freed
