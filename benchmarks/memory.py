"""A worker's own memory over 200 jobs of different shapes, and on a small and a large dataset."""

import tempfile
from pathlib import Path
from random import Random

import numpy as np
import psutil

from benchmarks.common import in_a_new_process, print_table
from landrace.core.recipe import Recipe
from landrace.core.specs import ResNetSpec
from landrace.data.cache import Rows
from landrace.data.listing import TRAIN, VALIDATION
from landrace.driver import worker
from landrace.driver.orders import Order, Pulse, SharedFile, Workshop
from landrace.search.genome import decode, narrowed
from landrace.search.space import Space

SIDE, JOBS = 64, 200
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


class _Watch(Pulse):
    """Pages of files are left out: the cache is shared, and the system takes it back at need."""

    most = 0

    def beat(self) -> None:
        memory = psutil.Process().memory_info()
        self.most = max(self.most, memory.rss - memory.shared)


def peaks(images: int, recipes: list[Recipe]) -> list[float]:
    """The most megabytes in use between the steps of each job."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "images.npy")
        np.lib.format.open_memmap(file, "w+", np.uint8, (images, SIDE, SIDE, 3))[:, ::2] = 200
        parts = np.split(np.arange(images), [images * 7 // 8])
        fold = {n: Rows(r, r % 3, r) for n, r in zip((TRAIN, VALIDATION), parts, strict=True)}
        cache = {SIDE: SharedFile(file, file.name, file.stat().st_size)}
        shop, found = Workshop(folder, list("abc"), [fold], cache, {}, False, 1), []
        for number, recipe in enumerate(recipes):
            watch = _Watch()
            worker.perform(Order("train", f"c{number}", recipe, 1), shop, watch)
            found.append(watch.most / 1e6)
        return found


def main() -> None:
    space, rng = Space(narrowed(GENES)), Random(0)
    found = in_a_new_process(peaks, 32, [decode(space.sample(rng), TINY) for _ in range(JOBS)])
    rows = [
        [f"Jobs {first + 1} to {first + 50}, median", f"{np.median(found[first : first + 50]):.0f}"]
        for first in range(0, JOBS, 50)
    ]
    for images in (1000, 50_000):
        rows.append([f"{images:,} images", f"{in_a_new_process(peaks, images, [TINY])[0]:.0f}"])
    print_table(["Worker", "MB"], rows)


if __name__ == "__main__":
    main()
