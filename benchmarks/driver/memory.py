"""A worker's own memory over 300 jobs of different shapes, and on a small and a large dataset."""

import argparse
import tempfile
from pathlib import Path
from random import Random

import numpy as np
import psutil

from benchmarks.common import in_a_new_process, print_table
from landrace.data.cache import Rows
from landrace.data.sources.listing import TRAIN, VALIDATION
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.genome import decode, narrowed
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.search.space import Space
from landrace.train import worker
from landrace.train.shared_files import SharedFile
from landrace.train.tasks import Heartbeat, TrainTask, WorkerContext

SIDE, JOBS = 64, 300
GENES = {
    "resnet_width": [0.125, 0.25, 0.375],
    "width": [0.125, 0.25],
    "depth2": {"min": 1, "max": 4},
    "depth3": {"min": 1, "max": 6},
    "frozen_stages": [0],
    "image_size": [SIDE],
    "batch_size": [8, 16],
}
TINY = Recipe(ResNetSpec(depths=(1,) * 4, width=0.125), False, 0, SIDE, 1, 64, augmentation=0)


def _megabytes() -> float:
    """Pages of files are left out: the cache is shared, and the system takes it back at need."""
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e6


class _Watch(Heartbeat):
    most = 0

    def beat(self) -> None:
        self.most = max(self.most, _megabytes())


def usage(images: int, recipes: list[Recipe]) -> list[tuple[float, float]]:
    """The most megabytes in use between the steps of each job, and those left after it."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "images.npy")
        np.lib.format.open_memmap(file, "w+", np.uint8, (images, SIDE, SIDE, 3))[:, ::2] = 200
        parts = np.split(np.arange(images), [images * 7 // 8])
        fold = {n: Rows(r, r % 3, r) for n, r in zip((TRAIN, VALIDATION), parts, strict=True)}
        cache = {Shape(SIDE, SIDE): SharedFile(file, file.name, file.stat().st_size)}
        context, found = WorkerContext(folder, list("abc"), [fold], cache, {}, False, 1), []
        for number, recipe in enumerate(recipes):
            watch = _Watch()
            worker.perform(TrainTask(training=f"c{number}", recipe=recipe, stop=1), context, watch)
            found.append((watch.most, _megabytes()))
        return found


def main() -> None:
    space, rng = Space(narrowed(GENES)), Random(0)
    found = in_a_new_process(usage, 32, [decode(space.sample(rng), TINY) for _ in range(JOBS)])
    parts = {f"Jobs {n + 1} to {n + 50}": found[n : n + 50] for n in range(0, JOBS, 50)}
    for images in (1000, 50_000):
        parts[f"{images:,} images"] = in_a_new_process(usage, images, [TINY])
    rows = [[name, *np.median(part, 0).astype(int)] for name, part in parts.items()]
    print_table(["Worker", "Median MB during a job", "After it"], rows)


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
