"""Training on a dataset that does not fit on the GPU, against the same dataset resident there.

A ballast takes the GPU's memory until less is free than the dataset needs.
"""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from benchmarks.gpu.host import part_device
from benchmarks.gpu.part import Record, part_parser, run_part
from benchmarks.training.cases import scratch_recipe
from landrace.data.cache import Split
from landrace.recipes.recipe import Recipe
from landrace.train.device import release_memory, synchronize
from landrace.train.loader import BatchLoader
from landrace.train.loop import Trainer

CASES = ("resnet18@128", "resnet18@224")
DATASET_BYTES, FREE_BYTES, TOY_DATASET_BYTES = 4e9, 3.5e9, 4e4
TIMED_SECONDS = 3
# Enough to capture the CUDA graph and replay it.
_WARM_UP_STEPS = 4


class _TimeUpError(Exception):
    """Ends an epoch that has been timed for long enough."""


def noise(file: Path, side: int, size_bytes: float) -> Split:
    """A cache file of random images in three classes."""
    count = int(size_bytes / (3 * side**2))
    shape = (min(count, 1000), side, side, 3)
    block = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    np.save(file, block[np.arange(count) % len(block)])
    return Split(file, np.arange(count), np.arange(count) % 3)


def images_per_second(recipe: Recipe, split: Split, loader: BatchLoader) -> float:
    """Of a warm trainer, over an epoch of `loader` or its first few seconds."""
    first = slice(_WARM_UP_STEPS * recipe.batch_size)
    few = replace(split, rows=split.rows[first], labels=split.labels[first])
    warm_up = BatchLoader(few, loader.device, False)
    trainer, marks = Trainer(recipe, 3, warm_up, warm_up, None), []
    trainer.train_epoch(0)

    def after_step() -> None:
        if not marks:
            # The clock starts after the first step, so the epoch's shuffling is left out.
            synchronize(loader.device)
        marks.append(perf_counter())
        if marks[-1] - marks[0] > TIMED_SECONDS:
            raise _TimeUpError

    trainer.train, trainer.beat = loader, after_step
    with suppress(_TimeUpError):
        trainer.train_epoch(1)
    synchronize(loader.device)
    return (len(marks) - 1) * recipe.batch_size / (perf_counter() - marks[0])


def _ballast(device: torch.device) -> torch.Tensor:
    free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
    return torch.empty(max(0, int(free - FREE_BYTES)), dtype=torch.uint8, device=device)


def measure(record: Record, toy: bool) -> None:
    device, size_bytes = part_device(toy), TOY_DATASET_BYTES if toy else DATASET_BYTES
    for case in CASES:
        # The first epoch warms up, and the second is timed.
        recipe = replace(scratch_recipe(case, 2, toy), epochs=2)
        with tempfile.TemporaryDirectory() as folder:
            split = noise(Path(folder, "images.npy"), recipe.image_size, size_bytes)
            resident = images_per_second(recipe, split, BatchLoader(split, device, resident=True))
            release_memory()
            ballast = _ballast(device)
            streamed = images_per_second(recipe, split, BatchLoader(split, device))
            del ballast
            release_memory()
        figures = {
            "resident_images_per_second": resident,
            "streamed_images_per_second": streamed,
            "share": streamed / resident,
        }
        record(**{case: figures})


if __name__ == "__main__":
    run_part(measure, part_parser(__doc__))
