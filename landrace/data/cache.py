"""Decoded images as uint8 arrays on disk, one file for each image size."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from landrace.data.images import UnreadableImageError, open_image, resized
from landrace.recipes.layers import Shape
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError
from landrace.util.files import atomic_write, require_space
from landrace.util.machine import Progress, cores, no_progress
from landrace.util.seeds import digest

CACHE_FORMAT = 1
_HEADER_BYTES = 128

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


@dataclass(frozen=True)
class Rows:
    """One split: its rows in the cache files, and each one's class and group."""

    rows: NDArray[np.int64]
    labels: NDArray[np.int64]
    groups: NDArray[np.int64]


def identify(image: Image.Image) -> str:
    """A name for the pixels, whatever file holds them."""
    return digest(image.size, sha256(image.tobytes()).hexdigest())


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


def build_cache(
    files: Sequence[str],
    identities: Sequence[str],
    shapes: Iterable[Shape],
    progress: Progress = no_progress,
) -> dict[Shape, Path]:
    """The cache file of each shape. Files are named by their content, so none is ever stale."""
    folder, key = cache_folder("images"), digest(CACHE_FORMAT, *identities)
    paths = {shape: folder / f"{key}-{shape.width}x{shape.height}.npy" for shape in shapes}
    missing = [
        shape
        for shape, path in paths.items()
        if not path.exists() or path.stat().st_size != cache_bytes(len(files), shape)
    ]
    if not missing:
        return paths
    require_space(
        folder, sum(cache_bytes(len(files), shape) for shape in missing), "The image cache"
    )

    def decode(row: int) -> list[bytes]:
        try:
            image = open_image(files[row])
            if identify(image) == identities[row]:
                return [resized(image, shape).tobytes() for shape in missing]
        except UnreadableImageError:
            pass
        raise InputError(f"{files[row]} changed while it was being read. Run the command again.")

    with ExitStack() as stack:
        outputs = []
        for shape in missing:
            outputs.append(
                stack.enter_context(stack.enter_context(atomic_write(paths[shape])).open("wb"))
            )
            header = {"descr": "|u1", "fortran_order": False, "shape": (len(files), *shape, 3)}
            np.lib.format.write_array_header_1_0(outputs[-1], header)
        for done, images in enumerate(in_parallel(decode, range(len(files))), 1):
            for output, image in zip(outputs, images, strict=True):
                output.write(image)
            progress("Caching images", done, len(files))
    return paths
