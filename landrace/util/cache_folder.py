"""The cache folder. landrace frees only a folder that it has marked as its own."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from landrace.util.errors import InputError, LandraceError
from landrace.util.files import atomic_write, remove, size_on_disk

CACHE_NAME = "landrace-cache"
"""The folder that landrace makes inside LANDRACE_CACHE, which may hold the user's own files."""
# The first line is the standard one by which backup programs know to skip a cache.
_TAG, _TAG_TEXT = "CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n# landrace\n"
_FREED = (
    "images",
    "code",
    "features",
    "surveys",
    "unpacked",
    "remote",
    "fetched",
    "scratch",
    "mlflow",
    "in-use",
)


def _own_folder() -> Path:
    """The default cache, or a tagged folder inside LANDRACE_CACHE. An untagged one is refused."""
    if not (chosen := os.environ.get("LANDRACE_CACHE")):
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "landrace")
    folder = Path(chosen, CACHE_NAME).expanduser()
    if not folder.exists():
        # The folder appears together with its tag, and another process may get there first.
        with suppress(OSError), atomic_write(folder) as scratch:
            scratch.mkdir()
            (scratch / _TAG).write_text(_TAG_TEXT)
    if folder.exists() and not (folder / _TAG).is_file():
        raise InputError(
            f"{folder} was not made by landrace. Move it, or set LANDRACE_CACHE to another folder."
        )
    return folder


def cache_folder(*parts: str) -> Path:
    """A folder in the cache, made if need be."""
    folder = _own_folder().absolute().joinpath(*parts)
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def cache_in_use() -> Iterator[None]:
    """Keeps `clear_cache` away while the block lasts."""
    with FileLock(cache_folder("in-use") / f"{uuid4().hex}.lock"):
        yield


def clear_cache() -> int:
    """Returns the bytes freed."""
    for path in cache_folder("in-use").iterdir():
        try:
            FileLock(path, timeout=0).acquire().lock.release()
        except Timeout:
            raise LandraceError("A running landrace is using the cache. Clean after it.") from None
    freed = 0
    for name in _FREED:
        freed += size_on_disk(cache_folder(name))
        remove(cache_folder(name))
    return freed
