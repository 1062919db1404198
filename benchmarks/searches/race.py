"""landrace against its peers in test accuracy, for the same time each."""

import argparse
import json
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.common import RESULTS, in_a_new_process, print_table, remembered
from benchmarks.searches.command import landrace_search
from benchmarks.searches.peers.autogluon_arm import autogluon
from benchmarks.searches.peers.fine_tune import fine_tune, fine_tune_within
from benchmarks.searches.peers.fixed_recipe import fixed_recipe
from landrace.data.dataset import Dataset
from landrace.data.loading import load_dataset
from landrace.recipes.portfolio import CONVNEXT_TINY, MOBILENET_V3
from landrace.recipes.recipe import DataOptions

SEARCHES = {"landrace": [], "landrace-3ms": ["--max-latency", "3ms"]}
PEERS = {
    "fixed-recipe": fixed_recipe,
    "resnet18": partial(fine_tune, name="resnet18.a1_in1k"),
    # On a CPU, timm's MobileNetV3 trains over twice as fast in float32 as in bfloat16.
    "mobilenet-3ms": partial(
        fine_tune_within, name=MOBILENET_V3, limit_ms=3, rate=3e-3, precision="float32"
    ),
    "autogluon": autogluon,
    "autogluon-convnext": partial(autogluon, model=CONVNEXT_TINY),
}
ARMS = [*SEARCHES, *PEERS]


@cache
def _dataset(data: Path) -> Dataset:
    return load_dataset(str(data), DataOptions())


def _measure(data: Path, arm: str, seed: int, minutes: int) -> dict:
    if arm in PEERS:
        return PEERS[arm](_dataset(data), 60 * minutes, seed)
    flags = ["--budget", f"{minutes}m", "--seed", seed, *SEARCHES[arm]]
    return landrace_search(f"race-{data.name}-{minutes}m-{arm}-{seed}", data, *flags)


def lead(data: Path, ours: list[dict], theirs: list[dict]) -> str:
    """Our lead in test accuracy, with a paired 95% interval that resamples whole groups."""
    gains = np.subtract(*(np.mean([run["correct"] for run in runs], 0) for runs in (ours, theirs)))
    group = np.unique([s.group for s in _dataset(data).part("test")], return_inverse=True)[1]
    drawn = np.random.default_rng(0).integers(group.max() + 1, size=(5000, group.max() + 1))
    samples = np.bincount(group, gains)[drawn].sum(1) / np.bincount(group)[drawn].sum(1)
    low, high = np.quantile(samples, [0.025, 0.975])
    return f"{gains.mean():+.3f} ({low:+.3f} to {high:+.3f})"


def report(data: Path, minutes: int) -> None:
    """Of every run that has been measured, whichever command did."""
    folder, rows = RESULTS / f"race/{data.name}-{minutes}m", []
    runs = {
        arm: [json.loads(path.read_text()) for path in sorted(folder.glob(f"{arm}-[0-9].json"))]
        for arm in ARMS
    }
    for arm, found in ((arm, found) for arm, found in runs.items() if found):
        scores = [np.mean(run["correct"]) for run in found]
        ours = runs["landrace-3ms" if arm.endswith("3ms") else "landrace"]
        ahead = lead(data, ours, found) if ours and arm in PEERS else ""
        seconds, each = max(run["seconds"] for run in found), (f"{s:.3f}" for s in scores)
        rows.append([arm, f"{np.mean(scores):.3f}", ", ".join(each), f"{seconds:.0f}", ahead])
    print_table([data.name, "Test", "By seed", "Most seconds", "landrace's lead (95%)"], rows)
    for run in (run for arm in SEARCHES for run in runs[arm]):
        print(
            f"The winner was {run['winner']}, and the best single network scored "
            f"{run['single']:.3f}. The first job began after {run['first_job']:.0f} s, and the "
            f"workers trained for {run['busy']:.0%} of the time."
        )


def main(data: list[Path], arms: list[str], seeds: list[int], minutes: int) -> None:
    for path in map(Path.absolute, data):
        for seed in seeds:
            for arm in arms:
                measure = partial(in_a_new_process, _measure, path, arm, seed, minutes)
                remembered(f"race/{path.name}-{minutes}m/{arm}-{seed}", measure)
        report(path, minutes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", type=Path, required=True, help="folders or tables")
    parser.add_argument("--arms", nargs="*", choices=ARMS, default=ARMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--minutes", type=int, default=10)
    main(**vars(parser.parse_args()))
