"""The papers' two families: evolution against random search and against its starting recipes."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.common import RESULTS, print_table, remembered
from benchmarks.searches.command import landrace_search
from benchmarks.searches.race import lead

ARMS = {
    "evolution": ("landrace", []),
    "random": ("landrace", ["--strategy", "random"]),
    "starts": ("benchmarks.searches.unbred", []),
}


def report(data: Path, minutes: int) -> None:
    """Of every run that has been measured, whichever command did."""
    folder, rows = RESULTS / f"papers/{data.name}-{minutes}m", []
    runs = {
        arm: [json.loads(p.read_text()) for p in sorted(folder.glob(f"{arm}-*"))] for arm in ARMS
    }
    for family in ("resnet", "pddnet"):
        champions = {arm: [run["families"][family] for run in own] for arm, own in runs.items()}
        ours = champions["evolution"]
        for arm, found in ((arm, found) for arm, found in champions.items() if found):
            scores = [np.mean(champion["correct"]) for champion in found]
            row = [family, arm, f"{np.mean(scores):.3f}", ", ".join(f"{s:.3f}" for s in scores)]
            row.append(", ".join(str(run["finished"]) for run in runs[arm]))
            row.append(sum(champion["bred"] for champion in found))
            row.append(f"{max(run['seconds'] for run in runs[arm]):.0f}")
            rows.append([*row, lead(data, ours, found) if ours and found is not ours else ""])
    header = [data.name, "Arm", "Test", "By seed", "Finished", "Bred", "Most seconds"]
    print_table([*header, "Evolution's lead (95%)"], rows)


def main(data: list[Path], arms: list[str], seeds: list[int], minutes: int) -> None:
    for seed in seeds:
        for path in map(Path.absolute, data):
            for arm in arms:
                (program, own), name = ARMS[arm], f"papers/{path.name}-{minutes}m/{arm}-{seed}"
                flags = [
                    "--budget",
                    f"{minutes}m",
                    "--seed",
                    seed,
                    "--set",
                    "family=[resnet,pddnet]",
                ]
                remembered(
                    name, partial(landrace_search, name, path, *flags, *own, program=program)
                )
    for path in map(Path.absolute, data):
        report(path, minutes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", type=Path, required=True, help="folders or tables")
    parser.add_argument("--arms", nargs="*", choices=ARMS, default=list(ARMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--minutes", type=int, default=10)
    main(**vars(parser.parse_args()))
