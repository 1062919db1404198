"""The files in which a node keeps the outputs of frozen layers, for all of its candidates."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from landrace.data.cache import Split
from landrace.train.loader import BatchLoader
from landrace.util.cache_folder import cache_folder
from landrace.util.files import atomic_write
from landrace.util.seeds import digest

MAX_STORED_BYTES = 16e9
"""Of one file. Past this, or a quarter of the free disk, the frozen layers run each time."""


def stored_folder(weights: tuple[object, ...], loader: BatchLoader, dtype: torch.dtype) -> Path:
    """Named by the weights, the images and all else that affects rounding."""
    how = (dtype, loader.device.type, torch.get_num_threads(), torch.__version__)
    return cache_folder("features", digest(*weights, loader.key, *how))


@contextmanager
def locked(folder: Path, beat: Callable[[], None]) -> Iterator[None]:
    """Another worker may be making the same files, which is no hang."""
    lock = FileLock(folder / "lock")
    while not lock.is_locked:
        with suppress(Timeout):
            lock.acquire(timeout=1)
        beat()
    try:
        yield
    finally:
        lock.release()


def passing_steps(loader: BatchLoader) -> tuple[Tensor, ...]:
    """The positions of a split's images, in batches that suit a forward pass."""
    return tuple(torch.arange(len(loader)).split(8 if loader.device.type == "cpu" else 64))


def as_stored(output: Tensor) -> Tensor:
    """Channels last. NumPy has no bfloat16, so its bits are kept as whole numbers."""
    rows = output.permute(0, 2, 3, 1) if output.ndim == 4 else output
    return rows.bfloat16().contiguous().view(torch.int16)


def open_stored(stack: ExitStack, path: Path, images: int, row: Tensor) -> IO[bytes] | None:
    """A file for rows like this one, which appears when `stack` closes. None if it lacks room."""
    if row.nbytes * images > min(MAX_STORED_BYTES, shutil.disk_usage(path.parent).free / 4):
        return None
    file = stack.enter_context(stack.enter_context(atomic_write(path)).open("wb"))
    header = {"descr": "<i2", "fortran_order": False, "shape": (images, *row.shape)}
    np.lib.format.write_array_header_1_0(file, header)
    return file


def stored_loader(path: Path, images: BatchLoader) -> BatchLoader | None:
    """A loader of a file's outputs in place of the images, if they were stored."""
    if not path.exists():
        return None
    stored = Split(path, np.arange(len(images)), images.labels.numpy(), images.groups)
    return BatchLoader(stored, images.device)


def stored_once(
    path: Path,
    images: BatchLoader,
    compute: Callable[[], Iterator[Tensor]],
    beat: Callable[[], None],
) -> BatchLoader | None:
    """If the file is missing, `compute` gives its batches `as_stored`. None if it lacks room."""
    with locked(path.parent, beat), ExitStack() as stack:
        if not path.exists():
            first = next(parts := compute())
            if file := open_stored(stack, path, len(images), first[0]):
                for part in chain([first], parts):
                    file.write(part.cpu().numpy().data)
                    beat()
    return stored_loader(path, images)
