"""Training on a dataset that does not fit on the GPU, against the same dataset resident there.

A ballast takes the GPU's memory until less is free than the dataset needs.
"""

import tempfile
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from benchmarks.common import print_table
from benchmarks.training.throughput import DEVICE, recipe_of
from landrace.core.recipe import Recipe
from landrace.data.cache import Split
from landrace.train.device import release_memory
from landrace.train.feed import Feed
from landrace.train.loop import Trainer

DATASET_BYTES, FREE_BYTES = 4e9, 3.5e9


def noise(file: Path, side: int) -> Split:
    count = int(DATASET_BYTES / (3 * side**2))
    block = np.random.default_rng(0).integers(256, size=(1000, side, side, 3), dtype=np.uint8)
    np.save(file, block[np.arange(count) % len(block)])
    return Split(file, np.arange(count), np.arange(count) % 3)


def images_per_second(recipe: Recipe, split: Split, resident: bool | None = None) -> float:
    feed = Feed(split, DEVICE, resident)
    few = Feed(replace(split, rows=split.rows[:1024], labels=split.labels[:1024]), DEVICE, False)
    trainer = Trainer(recipe, 3, few, few, None)
    trainer.train_epoch(0)
    trainer.train, began = feed, perf_counter()
    trainer.train_epoch(1)
    return len(feed) / (perf_counter() - began)


def main() -> None:
    rows = []
    for case in ("resnet18@128", "resnet18@224"):
        recipe = recipe_of(case)
        with tempfile.TemporaryDirectory() as folder:
            split = noise(Path(folder, "images.npy"), recipe.image_size)
            resident = images_per_second(recipe, split, resident=True)
            release_memory()
            taken = int(torch.cuda.mem_get_info()[0] - FREE_BYTES)
            ballast = torch.empty(taken, dtype=torch.uint8, device=DEVICE)
            streamed = images_per_second(recipe, split)
            del ballast
            release_memory()
        rows.append([case, f"{resident:,.0f}", f"{streamed:,.0f}", f"{streamed / resident:.0%}"])
    print_table(["Network", "Resident, images/s", "Streamed", "Share"], rows)


if __name__ == "__main__":
    main()
