"""A real search whose trainer only sleeps: does the driver keep 64 workers busy?"""

import argparse
import shutil
import time
from functools import partial
from random import Random

import numpy as np
import psutil

from benchmarks.common import RESULTS, print_table
from landrace.config import search_settings
from landrace.data.synthetic import draw_dataset
from landrace.driver.observer import Observer
from landrace.driver.orders import Outcome
from landrace.driver.search import search


def sleep(seconds, order, shop, pulse):
    """Stand in for a worker: wait, then report scores that depend on the recipe."""
    rng, recipe = Random(order.id), order.recipe
    began = time.monotonic()
    time.sleep(seconds * Random(f"{order.id} {order.stop}").uniform(0.9, 1.1))
    final = 0.9 - abs(np.log10(recipe.learning_rate) + 3) / 10 - abs(recipe.augmentation - 0.4) / 5
    scores = [final + rng.gauss(0, 0.01) - 0.2 / epoch for epoch in range(1, order.stop + 1)]
    history = [
        {"val_macro_f1": s, "val_accuracy": s, "val_loss": 1 - s, "train_loss": 1 - s, "seconds": 1}
        for s in map(float, scores)
    ]
    return Outcome(history, time.monotonic() - began)


class EnoughError(BaseException):
    """Ends the search as Ctrl-C would."""


class Meter(Observer):
    """Notes the time, CPU time, memory and busy seconds at each result, up to `jobs` of them."""

    def __init__(self, jobs: int) -> None:
        self.jobs, self.marks, self.busy = jobs, [], 0.0

    def recorded(self, event):
        if event["kind"] == "job" and not self.marks or event["kind"] == "result":
            self.busy += event.get("seconds", 0)
            memory = psutil.Process().memory_info().rss
            self.marks.append((time.monotonic(), time.process_time(), memory, self.busy))
        if len(self.marks) > self.jobs:
            raise EnoughError


def main(workers: int, seconds: float, jobs: int) -> None:

    folder, meter = RESULTS / "scale", Meter(jobs)
    shutil.rmtree(folder, ignore_errors=True)
    draw_dataset(folder / "leaves", per_class=20, side=64)
    changes = {
        "budget": "1000000epochs",
        "epochs": 18,
        "workers": workers,
        "gpus": 0,
        "pretrained": False,
    }
    settings, trainer = search_settings(None, changes), partial(sleep, seconds)
    try:
        search(
            str(folder / "leaves"),
            str(folder / "run"),
            settings,
            meter,
            time.monotonic(),
            perform=trainer,
        )
    except EnoughError:
        rows, tenth = [], jobs // 10
        for first, last in (
            (tenth, 3 * tenth),
            (4 * tenth, 6 * tenth),
            (8 * tenth, jobs),
            (0, jobs),
        ):
            wall, cpu, _, busy = np.subtract(meter.marks[last], meter.marks[first])
            per_job, memory = 1000 * cpu / (last - first), meter.marks[last][2] / 1e6
            rows.append(
                [
                    f"{first} to {last}",
                    f"{busy / wall / workers:.1%}",
                    f"{per_job:.0f}",
                    f"{memory:.0f}",
                ]
            )
        print_table(["Jobs", "Workers busy", "Driver's CPU a job, ms", "Driver's memory, MB"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--jobs", type=int, default=2000)
    main(**vars(parser.parse_args()))
