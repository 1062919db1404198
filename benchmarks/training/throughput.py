"""landrace's training loop against the stock one, on beans. Each is timed from its start-up."""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import data_folder, in_a_new_process, print_table, remembered
from benchmarks.loaders import beans, trainer_on
from benchmarks.training.cases import CASES, recipe_of
from benchmarks.training.timing import Loops, epoch_flops, matmul_rate
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.train.device import best_device, compute_type

DEVICE = best_device()


def _loops() -> Loops:
    return Loops(partial(trainer_on, beans()), data_folder() / "beans", DEVICE)


def best_loaders(recipe: Recipe) -> int:
    return _loops().best_loaders(recipe)


def measure(recipe: Recipe, loaders: int) -> dict:
    """Both loops' timings, and the device's matrix-multiply rate just after them."""
    beans().cache([Shape(recipe.image_size, recipe.image_size)])
    found = dict(_loops().timings(recipe, loaders))
    return found | {"peak": matmul_rate(DEVICE, 8192 if DEVICE.type == "cuda" else 2048)}


def _epochs(case: str) -> int:
    return 10 if DEVICE.type == "cuda" else 2 if int(case.split("@")[1]) > 128 else 4


def main(cases: list[str], seeds: int) -> None:
    rows = []
    images, validation = (len(beans().part(split)) for split in ("train", "validation"))
    for case in cases:
        recipe, name = recipe_of(case, _epochs(case)), f"throughput/{DEVICE.type}-{case}"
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
        flops = epoch_flops(recipe, 3, images, validation) / own["epoch"]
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
