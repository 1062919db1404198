"""Decoded images as uint8 arrays on disk, one file for each image size."""

import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from landrace.data.images import Source, UnreadableImageError, opened
from landrace.recipes.layers import Shape
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError
from landrace.util.files import atomic_write, require_space
from landrace.util.machine import Progress, cores, no_progress
from landrace.util.seeds import digest

CACHE_FORMAT = 1
_HEADER_BYTES, _RECENT_FILES = 128, 8

Item = TypeVar("Item")
Made = TypeVar("Made")


@dataclass(frozen=True)
class Split:
    """Some rows of a cache file, and their class numbers."""

    file: Path
    rows: NDArray[Any]
    labels: NDArray[Any]
    groups: NDArray[Any] | None = None
    """By default each row is a group of its own."""
    bursts: NDArray[Any] | None = None


@dataclass(frozen=True)
class Rows:
    """One split: its rows in the cache files, and each one's class and group."""

    rows: NDArray[np.int64]
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]
    bursts: NDArray[np.int64] | None = None
    """Of a training split whose bursts the user's test split shares."""


def in_parallel(work: Callable[[Item], Made], items: Iterable[Item]) -> Iterator[Made]:
    """`map` on every core, in order, holding only a few results at a time."""
    threads = cores()
    with ThreadPoolExecutor(threads) as pool:
        ahead: deque[Future[Made]] = deque()
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > 8 * threads:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def cache_bytes(images: int, shape: Shape) -> int:
    """The exact size of a cache file, by which an incomplete one is also recognised."""
    return _HEADER_BYTES + images * shape.area * 3


@dataclass(frozen=True)
class CachedImage:
    """What decides a row of the cache."""

    file: str
    identity: str
    profile: str = ""
    """Names the colour profile that is to be applied, if any."""
    span: tuple[int, int] | None = None
    """Where it starts in a file of several images, and its size."""

    @property
    def name(self) -> str:
        return self.identity + self.profile

    def source(self) -> Source:
        if not self.span:
            return self.file
        with open(self.file, "rb") as file:
            file.seek(self.span[0])
            return io.BytesIO(file.read(self.span[1]))


def cache_key(images: Sequence[CachedImage]) -> str:
    return digest(CACHE_FORMAT, *(image.name for image in images))


def cache_paths(images: Sequence[CachedImage], shapes: Iterable[Shape]) -> dict[Shape, Path]:
    """Files are named by their content, so none is ever stale."""
    folder, key = cache_folder("images"), cache_key(images)
    return {shape: folder / f"{key}-{shape.width}x{shape.height}.npy" for shape in shapes}


def _earlier_rows(
    folder: Path, names: Sequence[str], shape: Shape
) -> Callable[[str], bytes | None]:
    """Gives a row by its name, from the recent cache file that shares the most with `names`."""
    files = folder.glob(f"*-{shape.width}x{shape.height}.npy")
    wanted, best, source = set(names), dict[str, int](), folder
    for path in sorted(files, key=os.path.getmtime)[-_RECENT_FILES:]:
        index = folder / f"{path.name.partition('-')[0]}.txt"
        own = index.read_text().split() if index.exists() else []
        shared = {name: row for row, name in enumerate(own) if name in wanted}
        if len(shared) > len(best) and path.stat().st_size == cache_bytes(len(own), shape):
            best, source = shared, path

    def row_of(name: str) -> bytes | None:
        if name not in best:
            return None
        return np.fromfile(
            source, np.uint8, shape.area * 3, offset=cache_bytes(best[name], shape)
        ).tobytes()

    return row_of


def build_cache(
    images: Sequence[CachedImage], shapes: Iterable[Shape], progress: Progress = no_progress
) -> dict[Shape, Path]:
    """The cache file of each shape, made if need be."""
    names = [image.name for image in images]
    folder, key = cache_folder("images"), cache_key(images)
    paths = cache_paths(images, shapes)
    missing = [
        shape
        for shape, path in paths.items()
        if not path.exists() or path.stat().st_size != cache_bytes(len(images), shape)
    ]
    if not missing:
        return paths
    size = sum(cache_bytes(len(images), shape) for shape in missing)
    require_space(folder, size, "The image cache")
    earlier = [_earlier_rows(folder, names, shape) for shape in missing]

    def decode(image: CachedImage) -> list[bytes]:
        if len(known := list(filter(None, (row(image.name) for row in earlier)))) == len(missing):
            return known
        with suppress(UnreadableImageError), opened(image.source()) as photo:
            if photo.identity == image.identity:
                return [photo.pixels(shape, bool(image.profile)).tobytes() for shape in missing]
        raise InputError(f"{image.file} changed while it was being read. Run the command again.")

    with ExitStack() as stack:
        stack.enter_context(atomic_write(folder / f"{key}.txt")).write_text("\n".join(names))
        outputs = []
        for shape in missing:
            outputs.append(
                stack.enter_context(stack.enter_context(atomic_write(paths[shape])).open("wb"))
            )
            header = {"descr": "|u1", "fortran_order": False, "shape": (len(images), *shape, 3)}
            np.lib.format.write_array_header_1_0(outputs[-1], header)
        for done, rows in enumerate(in_parallel(decode, images), 1):
            for output, row in zip(outputs, rows, strict=True):
                output.write(row)
            progress("Caching images", done, len(images))
    return paths
