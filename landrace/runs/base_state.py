"""What every kind of run reads from its journal: its starts, what it has spent, and its end."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from landrace.runs.candidate import Population, RunCandidate
from landrace.runs.events import Created, Ended, Event, EvolutionClosed, Started, TuningCreated
from landrace.runs.journal import Journal
from landrace.util.store import Store
from landrace.util.units import Budget, Spent


class TimelinePoint(NamedTuple):
    """A candidate's score, and how much of the budget had been spent when it came back."""

    spent_seconds: float
    spent_epochs: int
    training: str
    val_score: float


class BaseState:
    """The sum of a journal's events. Only `apply` changes it."""

    head: Created | TuningCreated
    """The first entry. It is there once `exists` is true."""

    def __init__(self, store: Store) -> None:
        self.store, self.journal = store, Journal(store)
        self.exists = False
        self.start = Started(budget=None, extends=False, workers=0, threads=1)
        """The latest start."""
        self.population = Population()
        """The candidates that a strategy chose."""
        self.timeline: list[TimelinePoint] = []
        self.spent_seconds, self.gpu_seconds, self.spent_epochs = 0.0, 0.0, 0
        self.best_score = -math.inf
        self.last_gain: float | None = None
        """The seconds spent when the best score last rose, or the search was extended."""
        self.evolution_closed, self.stopped_because = False, ""
        self.ended: Ended | None = None
        self.time = 0.0
        """Of the latest entry."""

    def refresh(self) -> bool:
        """Read the journal's new entries. Returns whether there were any."""
        before = self.journal.length
        for event in self.journal.read_new():
            self.apply(event)
        return self.journal.length > before

    def apply(self, event: Event) -> None:
        self.spent_seconds, self.time = max(self.spent_seconds, event.spent), event.time
        self.gpu_seconds = max(self.gpu_seconds, event.gpu_seconds)
        match event:
            case Created() | TuningCreated():
                self.head, self.exists = event, True
            case Started():
                self.start, self.ended = event, None
                if event.extends:
                    self.evolution_closed, self.stopped_because = False, ""
                    self.last_gain = self.last_gain and self.spent_seconds
            case EvolutionClosed():
                self.evolution_closed, self.stopped_because = True, event.reason
            case Ended():
                self.ended = event

    def _add_score(self, candidate: str, score: float) -> None:
        self.timeline.append(TimelinePoint(self.spent_seconds, self.spent_epochs, candidate, score))
        if score > self.best_score:
            self.best_score, self.last_gain = score, self.spent_seconds

    @property
    def name(self) -> str:
        """Of the data, or of the user's training."""
        return self.head.data.name if isinstance(self.head, Created) else self.head.name

    @property
    def ending(self) -> str | None:
        """How the latest start ended, if it said."""
        return self.ended.state if self.ended else None

    @property
    def budget(self) -> Budget | None:
        return self.start.budget or (self.head.budget if self.exists else None)

    @property
    def epochs_done(self) -> int:
        """Unlike `spent_epochs`, without those of the jobs that are out."""
        return sum(candidate.epochs for candidate in list(self.population.candidates))

    @property
    def spent(self) -> Spent:
        return Spent(self.spent_seconds, self.gpu_seconds, self.spent_epochs)

    def spent_with(self, lease: Mapping[str, Any]) -> Spent:
        """A driver renews its lease more often than it writes an entry."""
        seconds = max(self.spent_seconds, lease.get("spent", 0))
        return Spent(seconds, max(self.gpu_seconds, lease.get("gpu_seconds", 0)), self.spent_epochs)

    def state_of(self, candidate: RunCandidate, driver_alive: bool = True) -> str:
        """One word for status and MLflow."""
        if candidate.failure:
            return "failed"
        if candidate.running_to and driver_alive and not self.ended:
            return "running"
        if candidate.finished:
            return "finished"
        return "stopped" if self.ending == "finished" else "paused"
