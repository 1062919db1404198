"""LCBench's development tasks, each scenario with one difficulty that real searches have.

A scenario runs a `Study` and returns its regret at each hundredth of the budget.
"""

from dataclasses import replace
from functools import cache, partial
from random import Random

import numpy as np

from benchmarks.strategy.parallel import simulate
from benchmarks.strategy.peers import run_study
from benchmarks.strategy.replay import padded, play
from benchmarks.strategy.tasks import LcBench
from landrace.recipes.genes import Choice, Float
from landrace.search.space import Space
from landrace.search.study import Study

TRAININGS = 5
EPOCHS = TRAININGS * LcBench.max_epochs
SHARES = np.arange(1, 101) / 100


def _by_share(regrets: list[float]) -> np.ndarray:
    return padded(regrets[:EPOCHS], EPOCHS)[(SHARES * EPOCHS).astype(int) - 1]


def _run(task, seed: int, **options) -> np.ndarray:
    return _by_share(play(partial(run_study, **options), task, seed)["regrets"])


def plain(name: str, seed: int, **options) -> np.ndarray:
    return _run(LcBench(name, EPOCHS), seed, **options)


class _Disguised:
    """A task behind another space. `reveal` turns a genome of that space into the task's."""

    def __init__(self, name: str, space: dict, reveal) -> None:
        self.inner, self.space, self.reveal = LcBench(name, EPOCHS), space, reveal

    def __getattr__(self, attribute: str):
        return getattr(self.inner, attribute)

    def train(self, genes, epochs: int) -> list[float]:
        return self.inner.train(self.reveal(genes), epochs)


def categorical(name: str, seed: int, ordered: bool = False, **options) -> np.ndarray:
    """Each gene is five values in a shuffled order."""
    rng, space = Random(seed), {}
    for key, gene in LcBench.space.items():
        values = rng.sample([gene.value(step / 4) for step in range(5)], 5)
        space[key] = Choice(*values, ordered=ordered)
    return _run(_Disguised(name, space, dict), seed, **options)


def conditional(name: str, seed: int, declared: bool = True, **options) -> np.ndarray:
    """Two branches have their own copies of three genes, and the second reads them backwards."""
    branched = ("learning_rate", "num_layers", "max_units")
    space = {"branch": Choice("a", "b")}
    for key, gene in LcBench.space.items():
        for branch in "ab" if key in branched else [""]:
            when = {"branch": branch} if branch and declared else {}
            space[key + branch] = replace(gene, when=when)

    def reveal(genes):
        own = {key: genes[key + genes["branch"]] for key in branched}
        if genes["branch"] == "b":
            scales = LcBench.space
            own = {key: scales[key].value(1 - scales[key].position(v)) for key, v in own.items()}
        return genes | own

    return _run(_Disguised(name, space, reveal), seed, **options)


def _folded_task(name: str, seed: int) -> _Disguised:
    rng = Random(seed)
    folds = {key: (rng.uniform(0.2, 0.8), rng.random() < 0.5) for key in LcBench.space}

    def reveal(genes):
        found = {}
        for key, (fold, inverted) in folds.items():
            position = np.interp(genes[key], [0, fold, 1], [0, 1, 0])
            found[key] = LcBench.space[key].value(1 - position if inverted else position)
        return found

    return _Disguised(name, dict.fromkeys(folds, Float(0, 1)), reveal)


def folded(name: str, seed: int, **options) -> np.ndarray:
    """Each range is folded at a random point, since LCBench's best values are often at an end."""
    return _run(_folded_task(name, seed), seed, **options)


def noisy(name: str, seed: int, **options) -> np.ndarray:
    """Scores are off by a third of (top - median). The regret is of the study's pick, unblurred."""
    task, rng, regrets = LcBench(name, 10**9), np.random.default_rng(seed), []
    study = Study(task.space, max_epochs=52, budget_epochs=task.budget, seed=seed, **options)
    while len(regrets) < EPOCHS:
        job = study.ask()
        scores = np.array(task.train(job.genes, job.stop_epoch)[job.start_epoch :])
        study.tell(job, scores + rng.normal(0, (task.top - task.median) / 3, len(scores)))
        regrets += [task.regret(task.curve(study.best.genes)[-1, 1])] * len(scores)
    return _by_share(regrets)


@cache
def _median_seconds(name: str) -> float:
    task, space, rng = LcBench(name), Space(LcBench.space), Random(0)
    return float(np.median([task.curve(space.sample(rng))[-1, 0] for _ in range(100)]))


def _price(genes) -> float:
    """From 0.1 to 10: a wide, deep network at a small batch costs a hundred times the least."""
    at = {key: gene.position(genes[key]) for key, gene in LcBench.space.items()}
    return 100 ** ((at["max_units"] + at["num_layers"] + 1 - at["batch_size"]) / 3 - 0.5)


def costly(name: str, seed: int, told: bool = True, **options) -> np.ndarray:
    """Time runs out and not epochs, and prices differ a hundredfold."""
    task, spent, budget = LcBench(name, 10**9), [], 2 * EPOCHS
    study = Study(task.space, max_epochs=52, seed=seed, cost=_price if told else None, **options)
    while sum(spent) < budget:
        job = study.ask()
        study.tell(job, task.train(job.genes, job.stop_epoch)[job.start_epoch :])
        spent += [_price(job.genes)] * (job.stop_epoch - job.start_epoch)
    reached = np.searchsorted(np.cumsum(spent), SHARES * budget, "right") - 1
    return np.array(task.regrets)[reached.clip(0)]


def in_parallel(name: str, seed: int, **options) -> np.ndarray:
    """Sixteen workers get as long as one full training of median length takes."""
    return np.array(simulate(name, seed, SHARES * _median_seconds(name), 16, **options))


def known_founders(name: str, seed: int, **options) -> np.ndarray:
    """The folded task, started from four of the best dozen of 100 random genomes."""
    task, rng = _folded_task(name, seed), Random(seed)
    drawn = [Space(task.space).sample(rng) for _ in range(100)]
    drawn.sort(key=lambda genes: -task.curve(task.reveal(genes))[-1, 1])
    return _run(task, seed, initial=drawn[:12:3], **options)
