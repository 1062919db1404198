"""How soon `landrace tune` reaches the final score of Ray Tune with Optuna and ASHA."""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import print_table, remembered
from landrace.runs.events import TuningJobFinished
from landrace.runs.journal import Journal
from landrace.runs.state import read_any_run
from landrace.util.store import Store

EXAMPLE, EPOCHS = Path(__file__).parents[2] / "examples/pytorch/digits.py", 27
IDLE = "from landrace import Float\nspace = {name: Float(0, 1) for name in 'abcdefgh'}\n" + (
    "def train(job):\n    for _ in range(job.start_epoch, job.stop_epoch):\n"
    "        job.report(-sum((value - 0.3) ** 2 for value in job.genes.values()))\n"
)


def tune(file: Path, run: Path, *flags: object) -> None:
    command = [sys.executable, "-m", "landrace", "tune", file, "--out", run, "--epochs", EPOCHS]
    subprocess.run(list(map(str, [*command, *flags])), check=True, capture_output=True)


def ours(seconds: int, seed: int) -> list[tuple[float, int, float]]:
    """For each job: when it came back, and its last epoch and score."""
    with tempfile.TemporaryDirectory() as run:
        tune(EXAMPLE, Path(run), "--budget", f"{seconds}s", "--seed", seed, "--workers", 2)
        state = read_any_run(run)
    results = [result for result in state.population.results if result[0].epochs >= result[1]]
    return [
        (p.spent_seconds, r[1], p.val_score) for p, r in zip(state.timeline, results, strict=True)
    ]


def peer(seconds: int, seed: int) -> list[tuple[float, int, float]]:
    with tempfile.TemporaryDirectory() as folder:
        words = [EXAMPLE.parent, seconds, seed, EPOCHS, out := Path(folder, "points.json")]
        command = [sys.executable, "-m", "benchmarks.tuning.ray_tune", *map(str, words)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return json.loads(out.read_text())


def overhead() -> float:
    """Seconds from one result to the next, on one worker, for a training that does nothing."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "idle.py")).write_text(IDLE)
        tune(file, run := Path(folder, "run"), "--budget", "1000epochs", "--workers", 1)
        events = Journal(Store(run)).read_new()
        return float(np.diff([e.spent for e in events if isinstance(e, TuningJobFinished)]).mean())


def best_by(points: list[tuple[float, int, float]], seconds: float) -> float:
    """Among the trainings that had finished."""
    return max((s for t, epoch, s in points if t <= seconds and epoch == EPOCHS), default=-np.inf)


def main(seeds: list[int], seconds: int) -> None:
    runs = {
        arm.__name__: [
            remembered(f"tuning/{arm.__name__}-{seconds}s-{s}", partial(arm, seconds, s))
            for s in seeds
        ]
        for arm in (peer, ours)
    }
    times, rows = np.arange(1, seconds + 1), []
    curves = {
        arm: np.array([[best_by(p, t) for t in times] for p in own]) for arm, own in runs.items()
    }
    for arm, curve in curves.items():
        reached = times[curve.mean(0) >= curves["peer"].mean(0)[-1]]
        at = [f"{-curve[:, t - 1].mean():.4f}" for t in (seconds // 3, seconds)]
        by_seed = ", ".join(f"{-score:.4f}" for score in curve[:, -1])
        rows.append([arm, *at, by_seed, f"{reached[0]} s" if reached.size else "never"])
    print_table(
        ["", "Log loss at a third", "At the end", "By seed", "Reaches the peer's last"], rows
    )
    print(f"Overhead: {remembered('tuning/overhead', overhead):.3f} s a job")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--seconds", type=int, default=180)
    main(**vars(parser.parse_args()))
