"""Run a backbone's frozen blocks once over a split, and keep what comes out in the cache."""

from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import IO

import numpy as np
import torch
from torch import Tensor

from landrace.models.backbone import pooled
from landrace.models.build import Classifier
from landrace.recipes.families.backbone import BackboneSpec
from landrace.train.augment import to_float
from landrace.train.device import autocast, exact_arithmetic
from landrace.train.loader import BatchLoader
from landrace.train.stored import (
    as_stored,
    locked,
    open_stored,
    passing_steps,
    stored_folder,
    stored_loader,
)
from landrace.util.files import atomic_write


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
        self._folder = stored_folder((self._spec.model, first, starts_from), loader, dtype)

    def _file(self, kind: str, depth: int) -> Path:
        return self._folder / f"{kind}-{depth}.npy"

    def fill(self, depth: int, stored_depths: Collection[int]) -> None:
        """Have the pooled outputs up to `depth`, and where there is room some whole outputs."""
        with locked(self._folder, self._beat):
            missing = [
                each
                for each in stored_depths
                if not (self._file("output", each).exists() or self._file("no-room", each).exists())
            ]
            if not self._file("pooled", depth).exists():
                self._run(depth, missing)
            elif missing:
                self._run(max(missing), missing)

    def _open_output(self, stack: ExitStack, depth: int, row: Tensor) -> IO[bytes] | None:
        if not (file := open_stored(stack, self._file("output", depth), len(self._loader), row)):
            self._file("no-room", depth).touch()
        return file

    @torch.no_grad()
    def _run(self, depth: int, stored_depths: Collection[int]) -> None:
        loader, ends = self._loader, [perf_counter()]
        steps = passing_steps(loader)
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
                    rows = as_stored(output)
                    if number not in files:
                        files[number] = self._open_output(stack, number, rows[0])
                    if file := files[number]:
                        file.write(rows.cpu().numpy().data)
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
        return stored_loader(self._file("output", depth), self._loader)

    @property
    def forward_seconds(self) -> float | None:
        """For each image through all kept blocks, if a pass of just that depth was timed."""
        file = self._file("seconds", self._spec.kept_blocks)
        return float(np.load(file)) if file.exists() else None
