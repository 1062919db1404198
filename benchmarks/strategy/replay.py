"""Replay LCBench's reporting tasks and NAS-Bench-Macro through landrace and its peers."""

import argparse
import warnings
from contextlib import suppress
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from benchmarks.common import RESULTS, print_table, remembered
from benchmarks.strategy.peers import OPTIMIZERS
from benchmarks.strategy.tasks import LcBench, NasBenchMacro, SpentError, reporting_tasks
from landrace.util.seeds import derive_seed

SEEDS, SLOW_SEEDS, NAS_SEEDS = 10, 3, 50
SLOW = {"syne-tune"}


def play(optimizer, task, seed: int) -> dict:
    """Run an optimizer until the task's budget is spent, and return what the task recorded."""
    with suppress(SpentError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        optimizer(task, seed)
    return {"regrets": task.regrets, "seconds": getattr(task, "seconds", [])}


def padded(values: list[float], length: int) -> np.ndarray:
    """Repeat the last value up to `length`, for a run that ended early."""
    return np.pad(values, (0, length - len(values)), mode="edge")


def lcbench_runs(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Regret and seconds spent after each epoch, by task and seed."""

    def one(task: str, seed: int) -> list[np.ndarray]:
        # A seed of its own for each task, or all tasks would share their random genomes.
        own = derive_seed(task, seed)
        run = remembered(
            f"lcbench/{name}/{task}-{seed}", lambda: play(OPTIMIZERS[name], LcBench(task), own)
        )
        curves = (run["regrets"], np.cumsum(run["seconds"]).tolist())
        return [padded(curve, LcBench.budget) for curve in curves]

    seeds = range(SLOW_SEEDS if name in SLOW else SEEDS)
    runs = np.array([[one(task, seed) for task in reporting_tasks()] for seed in seeds])
    return runs[:, :, 0].swapaxes(0, 1), runs[:, :, 1].swapaxes(0, 1)


def speed_up(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Their whole budget, over the budget at which our mean regret reaches their last."""
    reached = np.flatnonzero(ours.mean((0, 1)) <= theirs[..., -1].mean())
    return ours.shape[-1] / (reached[0] + 1) if len(reached) else 0.0


def in_their_seconds(regrets: np.ndarray, seconds: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Our regret at each thousandth of the training time that a peer took on the same task."""
    shares = np.arange(1, 1001) / 1000
    at = [
        [
            curve[(np.searchsorted(t, shares * total, "right") - 1).clip(0)]
            for curve, t in zip(*runs, strict=True)
        ]
        for *runs, total in zip(regrets, seconds, totals, strict=True)
    ]
    return np.array(at)


def with_interval(ours: np.ndarray, theirs: np.ndarray) -> str:
    """The 95% interval resamples tasks, and seeds within them."""
    rng, samples = np.random.default_rng(0), []
    for _ in range(500):
        tasks = rng.integers(len(ours), size=len(ours))[:, None]
        drawn = (
            runs[tasks, rng.integers(runs.shape[1], size=runs.shape[:2])] for runs in (ours, theirs)
        )
        samples.append(speed_up(*drawn))
    low, high = np.quantile(samples, [0.025, 0.975])
    return f"{speed_up(ours, theirs):.1f}× ({low:.1f} to {high:.1f})"


def lcbench(names: list[str]) -> None:
    """Print each optimizer's regret and landrace's speed-up over it, and plot the curves."""
    runs, rows = {name: lcbench_runs(name) for name in names}, []
    for name, (regrets, seconds) in runs.items():
        row = [name, " / ".join(f"{regrets[..., 52 * n - 1].mean():.2f}" for n in (5, 10, 20))]
        if name != "landrace" and "landrace" in runs:
            timed = in_their_seconds(*runs["landrace"], seconds[..., -1].mean(1))
            row += [with_interval(runs["landrace"][0], regrets), with_interval(timed, regrets)]
        rows.append(row + [""] * (4 - len(row)))
    print_table(
        ["Optimizer", "Regret after 5 / 10 / 20", "Speed-up, epochs", "Speed-up, seconds"], rows
    )

    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    for name, (regrets, _) in runs.items():
        width = 3 if name == "landrace" else 1.3
        axes.plot(np.arange(1, LcBench.budget + 1) / 52, regrets.mean((0, 1)), label=name, lw=width)
    axes.set(xlabel="Budget, in full trainings", ylabel="Mean regret", ylim=(-0.1, 1), xlim=(0, 20))
    figure.legend(loc="outside right upper", frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(RESULTS / "lcbench.png", dpi=110)


def nas_run(name: str, seed: int, limited: bool) -> dict:
    return play(OPTIMIZERS[name], NasBenchMacro(seed, limited), seed)


def nas(names: list[str]) -> None:
    """Print each optimizer's regret on NAS-Bench-Macro."""
    rows = []
    for name in names:
        row = [name]
        for limited in (False, True):
            runs = [
                remembered(f"nas/{name}/{seed}-{limited}", partial(nas_run, name, seed, limited))
                for seed in range(NAS_SEEDS)
            ]
            regrets = np.array([padded(run["regrets"], NasBenchMacro.budget) for run in runs])
            for column in regrets[:, [49, 99]].T:
                row.append(f"{column.mean():.3f} ± {column.std(ddof=1) / len(column) ** 0.5:.3f}")
        rows.append(row)
    print_table(["Optimizer", "At 50", "At 100", "Half the FLOPs, at 50", "At 100"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", choices=["lcbench", "nas"])
    parser.add_argument("--only", nargs="+", choices=list(OPTIMIZERS), default=list(OPTIMIZERS))
    arguments = parser.parse_args()
    {"lcbench": lcbench, "nas": nas}[arguments.benchmark](arguments.only)
