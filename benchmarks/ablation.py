"""Take evolution apart on LCBench's development tasks, one change at a time."""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import print_table, remembered
from benchmarks.peers import run_study
from benchmarks.replay import play
from benchmarks.tasks import DEVELOPMENT, LcBench
from landrace.core.seeds import derive_seed
from landrace.search.evolution import Evolution
from landrace.search.strategy import Strategy

SEEDS, EPOCHS = 5, 5 * 52


def tuned(**changes) -> dict:
    return {
        "strategy": type("Variant", (Evolution,), {"tuning": replace(Evolution.tuning, **changes)})
    }


VARIANTS = {
    "as shipped": {},
    "no screening: one offspring": tuned(offspring=1),
    "no optimism in breeding": tuned(optimism=0),
    "six parents": tuned(parents=6),
    "promotion by successive halving": {
        "strategy": type("Variant", (Evolution,), {"promotion": Strategy.promotion})
    },
    "a one-epoch rung": {"rungs": (1, 2, 6, 17, 52)},
}


def regrets(options: dict) -> list:
    optimizer = partial(run_study, **options)
    return [
        [
            play(optimizer, LcBench(task, EPOCHS), derive_seed(task, seed))["regrets"]
            for seed in range(SEEDS)
        ]
        for task in DEVELOPMENT
    ]


def main() -> None:
    rows = []
    for name, options in VARIANTS.items():
        runs = np.array(remembered(f"ablation/{name.replace(':', '')}", partial(regrets, options)))
        cells = []
        for found in (runs[..., EPOCHS // 2 - 1], runs[..., -1]):
            error = np.sqrt(found.var(1, ddof=1).mean() / found.size)
            cells.append(f"{found.mean():.2f} ± {error:.2f}")
        rows.append([name, *cells])
    print_table(["Evolution", "Regret after 2.5 trainings", "After 5"], rows)


if __name__ == "__main__":
    main()
