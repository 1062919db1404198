"""Evolution against random search on beans at 64 px, and a search under a parameter limit."""

import argparse
from functools import partial

import numpy as np

from benchmarks.common import data_folder, print_table, remembered
from benchmarks.searches.command import landrace_search

SETTINGS = ["--budget", "5m", "--workers", 1, "--set", "threads=1", "--set", "image_size=64"]
SETTINGS += ["--set", "family=[resnet,pddnet]"]
SEEDS = 3


def search(name: str, *flags: object) -> dict:
    run = partial(landrace_search, name, data_folder() / "beans", *SETTINGS, *flags)
    return remembered(f"images/{name}", run)


def main() -> None:
    rows = []
    for strategy in ("evolution", "random"):
        runs = [
            search(f"{strategy}-{seed}", "--strategy", strategy, "--seed", seed)
            for seed in range(SEEDS)
        ]
        scores = [run["validation"] for run in runs]
        rows.append([strategy, ", ".join(f"{s:.3f}" for s in scores), f"{np.mean(scores):.3f}"])
    print_table(["Strategy", "Winner's validation macro F1, by seed", "Mean"], rows)
    small = search("3M", "--max-parameters", "3M")
    print(f"Under 3M parameters the winner has {small['parameters']:,}: {small['validation']:.3f}.")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
