"""Time landrace's loop against the stock one. It needs no audit, so it runs on a bare GPU host."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
import torch

from benchmarks.training.stock import StockLoop
from landrace.models.cost import cost_of
from landrace.models.weights import find_weights
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.recipe import Recipe
from landrace.train.device import compute_type, keep_freed_memory, release_memory, synchronize
from landrace.train.loop import Trainer
from landrace.util.machine import cores


@dataclass(frozen=True)
class Loops:
    """Both loops, on the same images and device."""

    ours: Callable[[Recipe], Trainer]
    folder: Path
    device: torch.device

    def stock(self, recipe: Recipe, loaders: int) -> StockLoop:
        weights = find_weights(recipe.network.weights) if recipe.pretrained else None
        return StockLoop(recipe, self.folder, weights, self.device, loaders)

    def best_loaders(self, recipe: Recipe) -> int:
        """The DataLoader's worker count at which the stock loop is fastest."""
        return min({0, cores() // 2, cores()}, key=partial(self._stock_step_seconds, recipe))

    def _stock_step_seconds(self, recipe: Recipe, loaders: int) -> float:
        marks = []
        for _ in self.stock(recipe, loaders).steps():
            synchronize(self.device)
            marks.append(perf_counter())
            if len(marks) > 2 and marks[-1] - marks[0] > 3:
                break
        return float(np.diff(marks).mean())

    def timings(self, recipe: Recipe, loaders: int) -> Iterator[tuple[str, dict]]:
        """Train with the stock loop and then with ours, and yield each one's name and timing."""
        # Both sides meet warm libraries, as in a reused worker, and a shape that is new to them.
        warm = replace(recipe, network=ResNetSpec(depths=(1, 1, 1, 1)), image_size=32, epochs=1)
        timed(partial(self.ours, warm), 1), timed(partial(self.stock, warm, 0), 1)
        yield "stock", timed(partial(self.stock, recipe, loaders), recipe.epochs)
        keep_freed_memory()
        yield "ours", timed(partial(self.ours, recipe), recipe.epochs)


def timed(make: Callable[[], Trainer | StockLoop], epochs: int) -> dict:
    """The seconds from start-up on, those of the best epoch, and the last validation accuracy."""
    release_memory()
    marks = [perf_counter()]
    loop = make()
    for _ in range(epochs):
        accuracy = float(loop.run_epoch().val_accuracy)
        marks.append(perf_counter())
    best_epoch = float(np.diff(marks).min())
    return {"seconds": marks[-1] - marks[0], "epoch": best_epoch, "accuracy": accuracy}


def matmul_rate(device: torch.device, side: int) -> float:
    """The FLOP/s of the best of six square products, in the format that landrace trains in."""
    matrix, times = torch.randn(side, side, device=device).to(compute_type("auto", device)), []
    for _ in range(6):
        began = perf_counter()
        matrix @ matrix
        synchronize(device)
        times.append(perf_counter() - began)
    return 2 * side**3 / min(times)


def epoch_flops(recipe: Recipe, classes: int, train: int, validation: int) -> float:
    """A training step is counted as three forward passes."""
    return 2 * cost_of(recipe, classes).macs * (3 * train + validation)
