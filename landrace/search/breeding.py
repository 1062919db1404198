"""DEAP's selection, crossover and mutation, on the positions of genes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from random import Random
from typing import Any

from deap import base, tools
from deap.tools import crossover, mutation, selection

from landrace.recipes.genes import categories
from landrace.runs.candidate import Candidate
from landrace.search.history import Proposal
from landrace.search.space import Space


class Fitness(base.Fitness):
    """For DEAP: raise the score, and lower the size."""

    weights = (1.0, -1.0)


class Individual:
    """A candidate in the form that DEAP selects from. Its score is the surrogate's prediction."""

    def __init__(self, candidate: Candidate[Any], score: float, size: float) -> None:
        self.candidate, self.fitness = candidate, Fitness((score, size))


@contextmanager
def _drawing_from(rng: Random) -> Iterator[None]:
    """DEAP draws from the global `random`, which other threads and the user's code share."""
    modules: list[Any] = [crossover, mutation, selection]
    before = [module.random for module in modules]
    try:
        for module in modules:
            module.random = rng
        yield
    finally:
        for module, original in zip(modules, before, strict=True):
            module.random = original


def select(population: list[Individual], count: int, pareto: bool) -> list[Individual]:
    """The best by score, or with `pareto` by NSGA-II on score and size."""
    chosen: list[Individual] = (tools.selNSGA2 if pareto else tools.selBest)(population, count)
    return chosen


def breed(
    space: Space,
    parents: Sequence[Individual],
    count: int,
    steps: Sequence[float],
    reach: float,
    rng: Random,
) -> list[Proposal]:
    """Offspring of random pairs. Each is mutated with one of the `steps` as its sigma.

    A `reach` under one shrinks both the steps and the chance that a gene mutates.
    """
    genes = list(space.genes.values())
    unordered = [(index, n) for index, gene in enumerate(genes) if (n := categories(gene)) > 1]
    own = {p: space.positions(p.candidate.genes, inactive=-1) for p in parents}
    offspring = []
    with _drawing_from(rng):
        for _ in range(count):
            first, second = tools.selRandom(parents, 2)
            second = second if rng.random() < 0.5 else first
            # A gene that is inactive in one parent comes from the other, or else at random.
            pairs = list(zip(own[first], own[second], strict=True))
            child = [a if a >= 0 else b if b >= 0 else rng.random() for a, b in pairs]
            mate = [b if b >= 0 else a for a, (_, b) in zip(child, pairs, strict=True)]
            tools.cxUniform(child, mate, 0.5)
            crossed = list(child)
            tools.mutGaussian(
                child, 0.0, reach * rng.choice(steps), reach * rng.choice((0.25, 0.6))
            )
            for index, options in unordered:
                picked = [int(crossed[index] * options)]
                tools.mutUniformInt(picked, 0, options - 1, reach * min(0.3, 2 / len(unordered)))
                child[index] = (picked[0] + 0.5) / options
            lineage = tuple(dict.fromkeys((first.candidate.id, second.candidate.id)))
            offspring.append(Proposal(space.decode([min(max(p, 0), 1) for p in child]), lineage))
    return offspring
