"""landrace's training loop against the stock one, on beans. Each is timed from its start-up."""

import argparse
from dataclasses import replace
from functools import cache, partial
from time import perf_counter

import numpy as np
import torch

from benchmarks.common import data_folder, in_a_new_process, print_table, remembered
from benchmarks.feeds import feed_of
from benchmarks.stock import StockLoop
from landrace.core.machine import cores
from landrace.core.presets import PAPERS
from landrace.core.recipe import DataOptions, Recipe
from landrace.core.specs import ResNetSpec
from landrace.data.dataset import load_dataset
from landrace.driver.sharing import COUNTS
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
from landrace.train.rehearsal import rehearse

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


@cache
def beans():
    return load_dataset(str(data_folder() / "beans"), DataOptions())


def ours(recipe: Recipe, resident: bool | None = None) -> Trainer:
    feeds = (
        feed_of(beans(), split, recipe.image_size, DEVICE, resident)
        for split in ("train", "validation")
    )
    return Trainer(recipe, 3, *feeds, find_weights(recipe.network.weights))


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


def measure(recipe: Recipe) -> dict:
    beans().cache([recipe.image_size])
    # Both sides meet the same warm libraries; a worker is reused in the same way.
    warm = replace(recipe, network=ResNetSpec(depths=(1, 1, 1, 1)), image_size=32, epochs=1)
    timed(partial(ours, warm), 1), timed(partial(stock, warm, 0), 1)
    loaders = min({0, cores() // 2, cores()}, key=partial(stock_step_seconds, recipe))
    found = {"stock": timed(partial(stock, recipe, loaders), recipe.epochs)}
    keep_freed_memory()
    found["ours"] = timed(partial(ours, recipe), recipe.epochs)
    if DEVICE.type == "cuda":
        found["streamed"] = timed(partial(ours, recipe, False), recipe.epochs)
        short = replace(recipe, epochs=2)
        found["shared"] = rehearse(short, 3, _counts(), COUNTS, gpu=True)
    return found


def _counts() -> list[int]:
    return [len(beans().part(split)) for split in ("train", "validation")]


def _sharing_gain(seconds: dict[str, float]) -> str:
    gain, count = max((int(n) * seconds["1"] / each, n) for n, each in seconds.items())
    return f"{gain:.1f}× with {count}"


def main(cases: list[str]) -> None:
    peak, rows, (images, validation) = matmul_rate(), [], _counts()
    for case in cases:
        name, size = case.split("@")
        epochs = 10 if DEVICE.type == "cuda" else 2 if int(size) > 128 else 4
        recipe = replace(NETWORKS[name], image_size=int(size), epochs=epochs, augmentation=0.3)
        found = remembered(
            f"throughput/{DEVICE.type}-{case}-{epochs}", partial(in_a_new_process, measure, recipe)
        )
        own, other, streamed = found["ours"], found["stock"], found.get("streamed")
        flops = 2 * cost_of(recipe, 3).macs * (3 * images + validation) / own["epoch"]
        rows.append(
            [
                f"{name}, {size} px",
                *(f"{images * epochs / side['seconds']:,.0f}" for side in (other, own)),
                *(f"{other[key] / own[key]:.1f}×" for key in ("seconds", "epoch")),
                f"{flops / peak:.0%}",
                f"{other['accuracy']:.3f} / {own['accuracy']:.3f}",
                f"{own['epoch'] / streamed['epoch']:.0%}" if streamed else "",
                _sharing_gain(found["shared"]) if "shared" in found else "",
            ]
        )
    header = ["Network", "Stock, images/s", "Ours", "Ratio", "Best epoch", "Share of matmul rate"]
    print_table([*header, "Validation accuracy, stock / ours", "Streamed", "Shared"], rows)
    print(f"Matrix multiply in {compute_type('auto', DEVICE)}: {peak / 1e12:.2f} TFLOP/s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=CASES.get(DEVICE.type, CASES["cpu"]))
    main(**vars(parser.parse_args()))
