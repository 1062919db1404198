"""The one record of how candidates stand, which a `Study` and a run's state both keep."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from landrace.recipes.genes import Genome, genome_key

Id = TypeVar("Id")


@dataclass(eq=False)
class Candidate(Generic[Id]):
    """A genome and its scores so far. A `Study` numbers its candidates, and a run names them."""

    id: Id
    genes: Genome
    parents: tuple[Id, ...] = ()
    scores: list[float] = field(default_factory=list)
    """One for each epoch. Higher is better."""
    seconds: float = 0.0
    running_to: int | None = None
    """The epoch at which the job that is out will stop."""
    failure: object = None

    @property
    def epochs(self) -> int:
        return len(self.scores)

    @property
    def score(self) -> float:
        return self.scores[-1]

    @property
    def has_score(self) -> bool:
        return bool(self.scores) and not self.failure

    @property
    def standing(self) -> tuple[float, float]:
        """Sorts by epochs first, so that scores meet only at equal epochs."""
        return (self.epochs, self.score) if self.has_score else (0, 0.0)


class RunCandidate(Candidate[str]):
    """A candidate in a run, which knows how long its full training is."""

    @property
    def full_epochs(self) -> int:
        raise NotImplementedError

    @property
    def finished(self) -> bool:
        return self.epochs == self.full_epochs and not self.failure

    @property
    def val_score(self) -> float | None:
        return self.score if self.has_score else None


@dataclass
class Population:
    """The candidates that a strategy chooses among, and the order in which their jobs went."""

    candidates: list[Candidate[Any]] = field(default_factory=list)
    results: list[tuple[Candidate[Any], int]] = field(default_factory=list)
    """Each job that came back, in order: its candidate and the epoch that it ran to."""
    jobs: int = 0
    spent_epochs: int = 0
    genome_keys: set[Hashable] = field(default_factory=set)

    def add(self, candidate: Candidate[Any]) -> None:
        self.candidates.append(candidate)
        self.genome_keys.add(genome_key(candidate.genes))

    def job_started(self, epochs: int) -> None:
        self.jobs += 1
        self.spent_epochs += epochs

    def scored(self) -> list[Candidate[Any]]:
        return [candidate for candidate in self.candidates if candidate.has_score]
