"""Take evolution apart on LCBench's development tasks, one change at a time."""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.gaussian_process.kernels import WhiteKernel

from benchmarks.common import print_table, remembered
from benchmarks.strategy import scenarios
from benchmarks.strategy.tasks import DEVELOPMENT
from landrace.search.evolution import Evolution
from landrace.search.strategy import Strategy
from landrace.util.seeds import derive_seed

SEEDS = 5


def _with(**members) -> dict:
    return {"strategy": type("Variant", (Evolution,), members)}


def _tuned(**changes) -> dict:
    return _with(tuning=replace(Evolution.tuning, **changes))


def _surrogate_with(**members) -> dict:
    def make(self, history) -> None:
        Evolution.__init__(self, history)
        vars(self.surrogate).update(members)

    return _with(__init__=make)


CHANGES = {
    "plain": {
        "one offspring, unscreened": _tuned(offspring=1),
        "no optimism in breeding": _tuned(optimism=0),
        "promotion by successive halving": _with(promotion=Strategy.promotion),
        "a one-epoch rung": {"rungs": (1, 2, 6, 17, 52)},
    },
    "folded": {"random search with rungs": {"strategy": "random"}},
    "categorical": {"categories taken as a scale": {"ordered": True}},
    "conditional": {"every gene always active": {"declared": False}},
    "noisy": {"no noise term": _surrogate_with(noise=WhiteKernel(1e-4, (1e-4, 1.1e-4)))},
    "in_parallel": {"jobs in flight ignored": _surrogate_with(_in_flight=list)},
    "costly": {"prices ignored": {"told": False}},
    "known_founders": {"full mutation from the start": _tuned(initial_reach=1)},
}


def regrets(scenario: str, options: dict) -> list[float]:
    """Each run's mean regret over the second half of its budget."""
    run = getattr(scenarios, scenario)
    return [
        run(task, derive_seed(task, seed), **options)[50:].mean()
        for task in DEVELOPMENT
        for seed in range(SEEDS)
    ]


def main(only: list[str]) -> None:
    rows = []
    for scenario in only:
        shipped, *others = (
            np.array(remembered(f"ablation/{scenario}/{name}", partial(regrets, scenario, options)))
            for name, options in ({"as shipped": {}} | CHANGES[scenario]).items()
        )
        for name, changed in zip(CHANGES[scenario], others, strict=True):
            loss = changed - shipped
            effect = f"{loss.mean():+.2f} ± {loss.std(ddof=1) / len(loss) ** 0.5:.2f}"
            rows.append([scenario, f"{shipped.mean():.2f}", name, effect])
    print_table(["Scenario", "Regret", "Change", "Its effect"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CHANGES), default=list(CHANGES))
    main(**vars(parser.parse_args()))
