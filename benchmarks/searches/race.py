"""landrace against the stock search and against no search, for the same time each."""

import argparse
import json
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.common import RESULTS, data_folder, in_a_new_process, print_table, remembered
from benchmarks.searches.command import landrace_search
from benchmarks.searches.no_search import no_search
from benchmarks.searches.stock_search import stock_search
from landrace.data.dataset import load_dataset
from landrace.recipes.recipe import DataOptions

DATA = {"beans": "beans", "plantvillage": "plantvillage-leaves.csv"}
ARMS = ["landrace", "papers-only", "stock-pretrained", "no-search", "stock-scratch"]


def _path(data: str) -> Path:
    return data_folder() / DATA[data] if data in DATA else Path(data)


@cache
def _dataset(data: str):
    return load_dataset(str(_path(data)), DataOptions())


def _measure(data: str, arm: str, seed: int, minutes: int) -> dict:
    path, seconds = _path(data), 60 * minutes
    if arm in ("landrace", "papers-only"):
        flags = ["--budget", f"{minutes}m", "--seed", seed]
        flags += ["--set", "family=[resnet,pddnet]"] * (arm == "papers-only")
        return landrace_search(f"race-{Path(data).name}-{minutes}m-{arm}-{seed}", path, *flags)
    if arm == "no-search":
        return no_search(_dataset(data), seconds, seed)
    return stock_search(path, seconds, seed, arm == "stock-pretrained")


def mean_curve(runs: list[dict], seconds: int) -> np.ndarray:
    """The best validation accuracy so far at each second, averaged over the runs."""
    moments = np.arange(1, seconds + 1)[:, None]
    curves = (np.array([(0, 0), *run["curve"]]).T for run in runs)
    return np.mean([np.where(times <= moments, scores, 0).max(1) for times, scores in curves], 0)


def lead(data: str, ours: list[dict], theirs: list[dict]) -> str:
    """Our lead in test accuracy, with a paired 95% interval that resamples whole groups."""
    gains = np.subtract(*(np.mean([run["correct"] for run in runs], 0) for runs in (ours, theirs)))
    group = np.unique([s.group for s in _dataset(data).part("test")], return_inverse=True)[1]
    drawn = np.random.default_rng(0).integers(group.max() + 1, size=(5000, group.max() + 1))
    samples = np.bincount(group, gains)[drawn].sum(1) / np.bincount(group)[drawn].sum(1)
    low, high = np.quantile(samples, [0.025, 0.975])
    return f"{gains.mean():+.3f} ({low:+.3f} to {high:+.3f})"


def report(data: str, minutes: int) -> None:
    """Of every run that has been measured, whichever command did."""
    folder, seconds, rows = RESULTS / f"race/{Path(data).name}-{minutes}m", 60 * minutes, []
    runs = {arm: [json.loads(p.read_text()) for p in folder.glob(f"{arm}-*.json")] for arm in ARMS}
    ours = runs["landrace"]
    for arm, found in ((arm, found) for arm, found in runs.items() if found):
        score, sooner, ahead, test = mean_curve(found, seconds)[-1], "", "", ""
        if ours and arm != "landrace":
            reached = np.flatnonzero(mean_curve(ours, seconds) >= score) + 1
            sooner = f"{reached[0]} s, {seconds / reached[0]:.1f}×" if len(reached) else "never"
        if "correct" in found[0]:
            test = f"{np.mean([run['correct'] for run in found]):.3f}"
            ahead = lead(data, ours, found) if ours and arm != "landrace" else ""
        tried = np.mean([run.get("candidates", 1) for run in found])
        rows.append([arm, len(found), f"{tried:.0f}", f"{score:.3f}", sooner, test, ahead])
    header = [
        Path(data).name,
        "Seeds",
        "Candidates",
        "Best validation",
        "landrace reaches it",
        "Test",
    ]
    print_table([*header, "landrace's lead (95%)"], rows)
    for run in ours:
        print(
            f"landrace took {run['seconds']:.0f} s. Its first job began after "
            f"{run['first_job']:.1f} s, and its workers were {run['busy']:.1%} busy."
        )


def main(data: list[str], arms: list[str], seeds: list[int], minutes: int) -> None:
    for name in data:
        for seed in seeds:
            # The stock loop reads a folder for each split and class.
            for arm in (arm for arm in arms if _path(name).is_dir() or not arm.startswith("stock")):
                measure = partial(in_a_new_process, _measure, name, arm, seed, minutes)
                remembered(f"race/{Path(name).name}-{minutes}m/{arm}-{seed}", measure)
        report(name, minutes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", default=list(DATA), help="these, or any folders")
    parser.add_argument("--arms", nargs="*", choices=ARMS, default=ARMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--minutes", type=int, default=15)
    main(**vars(parser.parse_args()))
