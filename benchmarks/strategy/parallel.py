"""Eight simulated workers against one on LCBench, and the time that a proposal takes."""

import argparse
import heapq
import time
from functools import partial

import numpy as np

from benchmarks.common import remembered
from benchmarks.strategy.replay import lcbench_runs
from benchmarks.strategy.tasks import DEVELOPMENT, LcBench, reporting_tasks
from landrace.search.study import Study
from landrace.util.seeds import derive_seed

WORKERS, SEEDS = 8, 3
# Moments at which the regret is read, as shares of the time that one worker takes in all.
SHARES = np.arange(1, 251) / 1000


def simulate(name: str, seed: int, moments: np.ndarray, workers=WORKERS, **options) -> list[float]:
    """The regret at each moment. A score is seen when its job comes back."""
    task, out, now, seen = LcBench(name), [], 0.0, [(0.0, 0.0)]
    study = Study(task.space, max_epochs=52, seed=seed, **options)
    while now < moments[-1]:
        while len(out) < workers and (job := study.ask()):
            curve = np.vstack([[0, 0], task.curve(job.genes)])
            ends = now + curve[job.stop_epoch, 0] - curve[job.start_epoch, 0]
            heapq.heappush(
                out, (ends, job.candidate, job, curve[job.start_epoch + 1 : job.stop_epoch + 1, 1])
            )
        now, _, job, scores = heapq.heappop(out)
        study.tell(job, scores)
        seen.append((now, max(seen[-1][1], scores.max())))
    times, best = np.array(seen).T
    return [task.regret(best[at - 1]) for at in np.searchsorted(times, moments, "right")]


def proposal_seconds(results: int) -> np.ndarray:
    """The times of 70 asks, in a study rebuilt from a random search's results."""
    task = LcBench(DEVELOPMENT[0], stop_after=10**9)
    source, study = (Study(task.space, max_epochs=52, strategy=s) for s in ("random", "evolution"))
    for _ in range(results):
        job = study.add(source.ask())
        for each in (source, study):
            each.tell(job, task.train(job.genes, job.stop_epoch)[job.start_epoch :])
    times = []
    for _ in range(70):
        began = time.perf_counter()
        job = study.ask()
        times.append(time.perf_counter() - began)
        study.tell(job, task.train(job.genes, job.stop_epoch)[job.start_epoch :])
    return np.array(times)


def main() -> None:
    for results in (200, 2000):
        times = proposal_seconds(results)
        print(
            f"With {results} results a proposal takes {np.median(times):.3f} s, at most "
            f"{times.max():.3f} s."
        )
    regrets, seconds = lcbench_runs("landrace")
    runs = [
        remembered(
            f"parallel/{name}-{seed}",
            partial(simulate, name, derive_seed(name, seed), SHARES * total),
        )
        for seed in range(SEEDS)
        for name, total in zip(reporting_tasks(), seconds[..., -1].mean(1), strict=True)
    ]
    target, curve = regrets[..., -1].mean(), np.mean(runs, 0)
    reached = SHARES[curve <= target]
    sooner = (
        f"{1 / reached[0]:.1f}× sooner"
        if len(reached)
        else f"less than {1 / SHARES[-1]:.0f}× sooner"
    )
    print(f"{WORKERS} workers reach one worker's final regret, {target:.3f}, {sooner}.")
    print(f"In a fifth of its time they reach {curve[199]:.3f}.")


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
