"""Bring cached images to the device: once if they fit there, else batch by batch."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from landrace.data.cache import Split
from landrace.util.seeds import digest

RESIDENT_SHARE = 0.3
_PREFETCHED_BATCHES = 4


class Batches(Protocol):
    """A split's images, or what stands for them."""

    device: torch.device

    def __len__(self) -> int: ...

    def batches(self, steps: Iterable[Tensor]) -> Iterator[Tensor]: ...


class BatchLoader:
    """One split of the image cache. By default it stays on a GPU that has room for it."""

    def __init__(self, split: Split, device: torch.device, resident: bool | None = None) -> None:
        self.device = device
        self.labels = torch.from_numpy(split.labels.astype(np.int64))
        self.groups = split.rows if split.groups is None else split.groups
        self.bursts, self.rows = split.bursts, split.rows
        self.key = digest(split.file, split.rows.tobytes().hex())
        """Names these images, for what is cached of them."""
        self._pixels = np.load(split.file, mmap_mode="r")
        self._dtype = torch.from_numpy(np.empty(0, self._pixels.dtype)).dtype
        self._resident: Tensor | None = None
        if resident is None:
            size = len(self) * self._pixels[0].nbytes
            cuda = device.type == "cuda"
            resident = cuda and size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]
        if resident:
            shape = (len(self), *self._pixels.shape[1:])
            self._resident = torch.empty(shape, dtype=self._dtype, device=device)
            for positions in torch.arange(len(self)).split(1024):
                self._resident[positions] = self._gather(positions).to(device)

    def __len__(self) -> int:
        return len(self.rows)

    def _gather(self, positions: Tensor) -> Tensor:
        shape = (len(positions), *self._pixels.shape[1:])
        batch = torch.empty(shape, dtype=self._dtype, pin_memory=self.device.type == "cuda")
        # Any mode but the default lets numpy write straight into `out`.
        self._pixels.take(self.rows[positions.numpy()], 0, batch.numpy(), mode="clip")
        return batch

    def batches(self, steps: Iterable[Tensor]) -> Iterator[Tensor]:
        """The uint8 images at each tensor of positions, on the device."""
        if self._resident is not None:
            wanted = list(steps)
            everything = torch.cat(wanted).to(self.device)
            for positions in everything.split([len(step) for step in wanted]):
                yield self._resident[positions]
        elif self.device.type == "cuda":
            yield from self._streamed(steps)
        else:
            for positions in steps:
                yield self._gather(positions).to(self.device)

    def _streamed(self, steps: Iterable[Tensor]) -> Iterator[Tensor]:
        copier, main = _copy_stream(self.device), torch.cuda.current_stream()

        def upload(batch: Future[Tensor]) -> Tensor:
            with torch.cuda.stream(copier):
                pixels = batch.result().to(self.device, non_blocking=True)
            main.wait_stream(copier)
            pixels.record_stream(main)
            return pixels

        with ThreadPoolExecutor(2) as pool:
            ahead: deque[Future[Tensor]] = deque()
            for positions in steps:
                ahead.append(pool.submit(self._gather, positions))
                if len(ahead) > _PREFETCHED_BATCHES:
                    yield upload(ahead.popleft())
            yield from map(upload, ahead)


@lru_cache(maxsize=8)
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
