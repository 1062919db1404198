"""What a study has seen. It is a strategy's only memory, so resuming is reading it back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from landrace.search.space import Genome, Space

RUNG_FACTOR = 3
_MAX_CONTENDERS = 200


def default_rungs(max_epochs: int) -> tuple[int, ...]:
    """Thirds of the full epochs, down to two: one epoch says too little of a long training."""
    lowest = 2 if max_epochs > 4 else 1
    steps = round(math.log(max(max_epochs / lowest, 1), RUNG_FACTOR) + 0.1)
    rungs = {max(lowest, round(max_epochs / RUNG_FACTOR**step)) for step in range(steps + 1)}
    return tuple(sorted(rungs))


@dataclass(eq=False)
class Candidate:
    id: int
    genes: Genome
    parents: tuple[int, ...] = ()
    scores: list[float] = field(default_factory=list)
    seconds: float = 0.0
    running_to: int | None = None
    failure: str | None = None

    @property
    def epochs(self) -> int:
        return len(self.scores)

    @property
    def score(self) -> float:
        return self.scores[-1]

    @property
    def standing(self) -> tuple[int, float]:
        """Sorts by epochs first, so that scores meet only at equal epochs."""
        return (self.epochs, self.score) if self.scores and not self.failure else (0, 0.0)


@dataclass(frozen=True)
class Proposal:
    genes: Genome
    parents: tuple[int, ...] = ()


@dataclass
class History:
    space: Space
    rungs: tuple[int, ...]
    budget_epochs: float
    cost: Callable[[Genome], float] | None = None
    """The price of one epoch, when time and not epochs is what runs out."""
    minimize: Callable[[Genome], float] | None = None
    """A second objective."""
    known: int = 0
    """How many of the first candidates are known good genomes."""
    candidates: list[Candidate] = field(default_factory=list)
    results: list[tuple[Candidate, int]] = field(default_factory=list)
    """Each job that came back, in order: its candidate and the epoch it ran to."""
    jobs: int = 0

    def scored(self) -> list[Candidate]:
        return [c for c in self.candidates if c.scores and not c.failure]

    def next_rung(self, candidate: Candidate) -> int:
        return next(rung for rung in self.rungs if rung > candidate.epochs)


def contenders(candidates: list[Candidate]) -> list[Candidate]:
    """The best few at each rung, which bounds the work of a decision."""
    by_rung: dict[int, list[Candidate]] = {}
    for candidate in sorted(candidates, key=lambda c: -c.score):
        by_rung.setdefault(candidate.epochs, []).append(candidate)
    return [c for group in by_rung.values() for c in group[: _MAX_CONTENDERS // len(by_rung)]]


def pareto_front(points: list[tuple[float, float]]) -> list[int]:
    """The indexes of the (score, size) points that no other beats on both, smallest first."""
    front: list[int] = []
    for index in sorted(range(len(points)), key=lambda i: (points[i][1], -points[i][0])):
        if not front or points[index][0] > points[front[-1]][0]:
            front.append(index)
    return front
