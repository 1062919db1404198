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
from landrace.runs.events import JobFinished, JobStarted
from landrace.runs.records import Epoch
from landrace.train.tasks import TaskResult
from landrace.workflows.observer import Observer
from landrace.workflows.request import Request
from landrace.workflows.search import Search
from landrace.workflows.startup import run_workflow


def sleep(seconds, task, context, heartbeat):
    """Stand in for a worker: wait, then report scores that depend on the recipe."""
    rng, recipe = Random(task.training), task.recipe
    began = time.monotonic()
    time.sleep(seconds * Random(f"{task.training} {task.stop}").uniform(0.9, 1.1))
    final = 0.9 - abs(np.log10(recipe.learning_rate) + 3) / 10 - abs(recipe.augmentation - 0.4) / 5
    scores = [final + rng.gauss(0, 0.01) - 0.2 / epoch for epoch in range(1, task.stop + 1)]
    history = [Epoch(1 - s, s, s, 1 - s, 1.0, 1.0) for s in map(float, scores)]
    return TaskResult(history, time.monotonic() - began)


class EnoughError(BaseException):
    """Ends the search as Ctrl-C would."""


class Meter(Observer):
    """Notes the time, CPU time, memory and busy seconds at each result, up to `jobs` of them."""

    def __init__(self, jobs: int) -> None:
        self.jobs, self.marks, self.busy = jobs, [], 0.0

    def recorded(self, event):
        if isinstance(event, JobStarted) and not self.marks or isinstance(event, JobFinished):
            self.busy += getattr(event, "seconds", 0)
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
        request = Request(str(folder / "leaves"), str(folder / "run"), meter, perform=trainer)
        run_workflow(Search(request, settings, False), request)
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
