"""landrace's training loop against the stock one, on beans. Each is timed from its start-up."""

import argparse
from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np
import torch

from benchmarks.common import data_folder, in_a_new_process, print_table, remembered
from benchmarks.feeds import beans, trainer_on
from benchmarks.training.stock import StockLoop
from landrace.core.machine import cores
from landrace.core.presets import PAPERS
from landrace.core.recipe import Recipe
from landrace.core.specs import ResNetSpec
from landrace.models.cost import cost_of
from landrace.models.weights import find_weights
from landrace.train.device import (
    best_device,
    compute_type,
    keep_freed_memory,
    release_memory,
    synchronize,
)
from landrace.train.loop import Trainer

NETWORKS = {
    "resnet18": Recipe(ResNetSpec(), learning_rate=2e-3),
    "resnet50": Recipe(ResNetSpec(block="bottleneck", depths=(3, 4, 6, 3))),
    "resnet197": Recipe(PAPERS["resnet197"].network, learning_rate=5e-4),
    "pddnet": Recipe(PAPERS["pddnet"].network, learning_rate=1e-4),
}
CASES = {
    "cpu": ["resnet18@64", "resnet50@64", "resnet18@224", "resnet50@224"],
    "cuda": ["resnet18@128", "resnet50@224", "resnet197@224", "pddnet@224"],
}
DEVICE = best_device()


def ours(recipe: Recipe) -> Trainer:
    return trainer_on(beans(), recipe)


def stock(recipe: Recipe, workers: int) -> StockLoop:
    return StockLoop(
        recipe, data_folder() / "beans", find_weights(recipe.network.weights), DEVICE, workers
    )


def timed(make, epochs: int) -> dict:
    release_memory()
    marks = [perf_counter()]
    loop = make()
    for _ in range(epochs):
        accuracy = loop.run_epoch()["val_accuracy"]
        marks.append(perf_counter())
    return {"seconds": marks[-1] - marks[0], "epoch": min(np.diff(marks)), "accuracy": accuracy}


def stock_step_seconds(recipe: Recipe, loaders: int) -> float:
    """Over a few seconds of training, for choosing the DataLoader's worker count."""
    marks = []
    for _ in stock(recipe, loaders).steps():
        synchronize(DEVICE)
        marks.append(perf_counter())
        if len(marks) > 2 and marks[-1] - marks[0] > 3:
            break
    return float(np.diff(marks).mean())


def matmul_rate() -> float:
    side = 8192 if DEVICE.type == "cuda" else 2048
    matrix, times = torch.randn(side, side, device=DEVICE).to(compute_type("auto", DEVICE)), []
    for _ in range(6):
        began = perf_counter()
        matrix @ matrix
        synchronize(DEVICE)
        times.append(perf_counter() - began)
    return 2 * side**3 / min(times)


def best_loaders(recipe: Recipe) -> int:
    return min({0, cores() // 2, cores()}, key=partial(stock_step_seconds, recipe))


def measure(recipe: Recipe, loaders: int) -> dict:
    beans().cache([recipe.image_size])
    # Both sides meet warm libraries, as in a reused worker, and a shape that is new to them.
    warm = replace(recipe, network=ResNetSpec(depths=(1, 1, 1, 1)), image_size=32, epochs=1)
    timed(partial(ours, warm), 1), timed(partial(stock, warm, 0), 1)
    found = {"stock": timed(partial(stock, recipe, loaders), recipe.epochs)}
    keep_freed_memory()
    return found | {"ours": timed(partial(ours, recipe), recipe.epochs), "peak": matmul_rate()}


def recipe_of(case: str) -> Recipe:
    name, size = case.split("@")
    epochs = 10 if DEVICE.type == "cuda" else 2 if int(size) > 128 else 4
    return replace(NETWORKS[name], image_size=int(size), epochs=epochs, augmentation=0.3)


def image_counts() -> list[int]:
    return [len(beans().part(split)) for split in ("train", "validation")]


def main(cases: list[str], seeds: int) -> None:
    rows, (images, validation) = [], image_counts()
    for case in cases:
        recipe, name = recipe_of(case), f"throughput/{DEVICE.type}-{case}"
        loaders = remembered(f"{name}-loaders", partial(in_a_new_process, best_loaders, recipe))
        runs = [
            remembered(
                f"{name}-seed{seed}",
                partial(in_a_new_process, measure, replace(recipe, seed=seed), loaders),
            )
            for seed in range(seeds)
        ]
        other, own = (
            {key: np.mean([run[side][key] for run in runs]) for key in runs[0][side]}
            for side in ("stock", "ours")
        )
        peak = np.mean([run["peak"] for run in runs])
        flops = 2 * cost_of(recipe, 3).macs * (3 * images + validation) / own["epoch"]
        rows.append(
            [
                case,
                *(f"{images * recipe.epochs / side['seconds']:,.0f}" for side in (other, own)),
                *(f"{other[key] / own[key]:.1f}×" for key in ("seconds", "epoch")),
                f"{flops / peak:.0%} of {peak / 1e12:.2f} TFLOP/s",
                f"{other['accuracy']:.3f} / {own['accuracy']:.3f}",
            ]
        )
    header = ["Network", "Stock, images/s", "Ours", "Ratio", "Best epoch", "Share of matmul rate"]
    print_table([*header, "Validation accuracy, stock / ours"], rows)
    print(f"landrace and the matrix multiply computed in {compute_type('auto', DEVICE)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES.get(DEVICE.type, CASES["cpu"]))
    parser.add_argument("--seeds", type=int, default=1)
    main(**vars(parser.parse_args()))
