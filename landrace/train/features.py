"""Run a backbone's frozen blocks once over a split, and keep what comes out in the cache."""

import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import IO

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from landrace.data.cache import Split
from landrace.models.backbone import pooled
from landrace.models.build import Classifier
from landrace.recipes.families.backbone import BackboneSpec
from landrace.train.augment import to_float
from landrace.train.device import autocast, exact_arithmetic
from landrace.train.loader import BatchLoader
from landrace.util.cache_folder import cache_folder
from landrace.util.files import atomic_write
from landrace.util.seeds import digest

MAX_STORED_BYTES = 16e9
"""Of one block's outputs for one split. Past this, a fine-tune runs its frozen blocks each time."""


class FeatureCache:
    """For one pretrained backbone on one split. All candidates on a node share its files."""

    def __init__(
        self,
        net: Classifier,
        loader: BatchLoader,
        dtype: torch.dtype,
        beat: Callable[[], None],
        starts_from: str | None,
    ) -> None:
        self._net, self._loader, self._dtype, self._beat = net, loader, dtype, beat
        self._spec: BackboneSpec = net.net.spec
        # The first weights tell two files of one name apart.
        first = next(net.net.blocks[0].parameters()).detach().flatten()[:64].tolist()
        how = (dtype, loader.device.type, torch.get_num_threads(), torch.__version__)
        weights = (self._spec.model, first, starts_from)
        self._folder = cache_folder("features", digest(*weights, loader.key, *how))

    def _file(self, kind: str, depth: int) -> Path:
        return self._folder / f"{kind}-{depth}.npy"

    def fill(self, depth: int, stored_depths: Collection[int]) -> None:
        """Have the pooled outputs up to `depth`, and where there is room some whole outputs."""
        lock = FileLock(self._folder / "lock")
        while not lock.is_locked:
            # Another worker may be making the same files, which is no hang.
            with suppress(Timeout):
                lock.acquire(timeout=1)
            self._beat()
        try:
            missing = [
                each
                for each in stored_depths
                if not (self._file("output", each).exists() or self._file("no-room", each).exists())
            ]
            if not self._file("pooled", depth).exists():
                self._run(depth, missing)
            elif missing:
                self._run(max(missing), missing)
        finally:
            lock.release()

    def _open_output(self, stack: ExitStack, depth: int, row: Tensor) -> IO[bytes] | None:
        size = 2 * row.numel() * len(self._loader)
        if size > min(MAX_STORED_BYTES, shutil.disk_usage(self._folder).free / 4):
            self._file("no-room", depth).touch()
            return None
        file = stack.enter_context(
            stack.enter_context(atomic_write(self._file("output", depth))).open("wb")
        )
        header = {"descr": "<i2", "fortran_order": False, "shape": (len(self._loader), *row.shape)}
        np.lib.format.write_array_header_1_0(file, header)
        return file

    @torch.no_grad()
    def _run(self, depth: int, stored_depths: Collection[int]) -> None:
        loader, ends = self._loader, [perf_counter()]
        steps = torch.arange(len(loader)).split(8 if loader.device.type == "cpu" else 64)
        # Filled in place: small tensors kept between large ones would stop the heap's reuse.
        features: dict[int, Tensor] = {}
        files: dict[int, IO[bytes] | None] = {}
        with ExitStack() as stack, exact_arithmetic(), autocast(loader.device, self._dtype):
            for step, pixels in zip(steps, loader.batches(steps), strict=True):
                outputs = self._net.net.outputs(self._net.normalized(to_float(pixels)))
                for number, output in islice(outputs, depth):
                    vectors = pooled(output).cpu()
                    if number not in features:
                        features[number] = torch.empty(len(loader), vectors.shape[1])
                    features[number][step] = vectors
                    if number not in stored_depths:
                        continue
                    rows = output.permute(0, 2, 3, 1) if output.ndim == 4 else output
                    if number not in files:
                        files[number] = self._open_output(stack, number, rows[0])
                    if file := files[number]:
                        # NumPy has no bfloat16, so its bits are kept as whole numbers.
                        file.write(
                            rows.bfloat16().contiguous().view(torch.int16).cpu().numpy().data
                        )
                self._beat()
                ends.append(perf_counter())
        # The quick batches, since a search's first pass shares the cores with its own start-up.
        seconds = np.array(np.quantile(np.diff(ends) / [len(rows) for rows in steps], 0.25))
        arrays = {self._file("seconds", depth): seconds}
        arrays |= {self._file("pooled", n): f.numpy() for n, f in features.items()}
        for path, array in arrays.items():
            with atomic_write(path) as scratch, scratch.open("wb") as output_file:
                np.save(output_file, array)

    def pooled(self, depths: Iterable[int]) -> Tensor:
        """The pooled outputs of these blocks, joined. `fill` must have reached them."""
        parts = [torch.from_numpy(np.load(self._file("pooled", depth))) for depth in depths]
        return torch.cat([torch.empty(len(self._loader), 0), *parts], 1)

    def outputs(self, depth: int) -> BatchLoader | None:
        """A loader of one block's outputs in place of the images, if they were stored."""
        if not (file := self._file("output", depth)).exists():
            return None
        loader = self._loader
        stored = Split(file, np.arange(len(loader)), loader.labels.numpy(), loader.groups)
        return BatchLoader(stored, loader.device)

    @property
    def forward_seconds(self) -> float | None:
        """For each image through all kept blocks, if a pass of just that depth was timed."""
        file = self._file("seconds", self._spec.kept_blocks)
        return float(np.load(file)) if file.exists() else None
