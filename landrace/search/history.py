"""What a study has seen. It is a strategy's only memory, so resuming is reading it back."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from landrace.recipes.genes import Genome
from landrace.runs.candidate import Candidate, Population
from landrace.search.space import Space

RUNG_FACTOR = 3
_MAX_CONTENDERS = 200


def default_rungs(max_epochs: int) -> tuple[int, ...]:
    """Thirds of the full epochs, down to two: one epoch says too little of a long training."""
    lowest = 2 if max_epochs > 4 else 1
    steps = round(math.log(max(max_epochs / lowest, 1), RUNG_FACTOR) + 0.1)
    rungs = {max(lowest, round(max_epochs / RUNG_FACTOR**step)) for step in range(steps + 1)}
    return tuple(sorted(rungs))


@dataclass(frozen=True)
class Proposal:
    """A genome to start, and the ids of the candidates that it was bred from."""

    genes: Genome
    parents: tuple[Any, ...] = ()


@dataclass
class History:
    """A search's terms, and its population so far."""

    space: Space
    rungs: tuple[int, ...]
    population: Population
    budget_epochs: float = math.inf
    cost: Callable[[Genome], float] | None = None
    """The price of one epoch, when time and not epochs is what runs out."""
    minimize: Callable[[Genome], float] | None = None
    """A second objective."""
    initial: int = 0
    """How many of the first candidates are starting genomes, which are taken to be good."""
    affordable_cost: float = math.inf
    """An epoch that costs more has its price counted, even if the leader's costs as much."""
    within_branches: bool = False
    """Whether a child's parents are of its own branch, since another's would leave it to chance."""

    @property
    def candidates(self) -> list[Candidate[Any]]:
        return self.population.candidates

    @property
    def results(self) -> list[tuple[Candidate[Any], int]]:
        return self.population.results

    @property
    def jobs(self) -> int:
        return self.population.jobs

    @property
    def epochs_left(self) -> float:
        return self.budget_epochs - self.population.spent_epochs

    def scored(self) -> list[Candidate[Any]]:
        """The candidates that have a score and have not failed."""
        return self.population.scored()

    def next_rung(self, candidate: Candidate[Any]) -> int:
        return next(rung for rung in self.rungs if rung > candidate.epochs)


def contenders(candidates: list[Candidate[Any]]) -> list[Candidate[Any]]:
    """The best few at each rung, which bounds the work of a decision."""
    by_rung: dict[int, list[Candidate[Any]]] = {}
    for candidate in sorted(candidates, key=lambda c: -c.score):
        by_rung.setdefault(candidate.epochs, []).append(candidate)
    return [c for group in by_rung.values() for c in group[: _MAX_CONTENDERS // len(by_rung)]]
