"""A run that tunes a user's own training, as its journal tells it."""

from dataclasses import dataclass, field

from landrace.recipes.genes import Gene, hashable
from landrace.runs.base_state import BaseState
from landrace.runs.candidate import RunCandidate
from landrace.runs.events import (
    CodeStored,
    Event,
    TuningCreated,
    TuningJobFinished,
    TuningJobStarted,
)
from landrace.runs.records import Failure, FailureKind, Report
from landrace.util.errors import InputError, suggest
from landrace.util.store import Store

FAMILY = "custom"
"""Where a search gives a candidate's family."""


def folder_name(candidate: str, epochs: int) -> str:
    """The file in the run that holds what a job left in its folder."""
    return f"checkpoints/{candidate}/epoch-{epochs}.zip"


@dataclass(eq=False, kw_only=True)
class TunedCandidate(RunCandidate):
    """A genome of the user's space, and what their training reported."""

    last_rung: int
    created: float
    updated: float = 0.0
    reports: list[Report] = field(default_factory=list)
    failure: Failure | None = None
    traceback: str = ""
    folder_bytes: int = 0

    @property
    def full_epochs(self) -> int:
        return self.last_rung

    @property
    def folder_name(self) -> str:
        return folder_name(self.id, self.epochs)


class TuningState(BaseState):
    """Reading it needs none of the user's code."""

    head: TuningCreated

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.by_id: dict[str, TunedCandidate] = {}
        self.code: CodeStored | None = None
        self.code_changes = 0
        """How often the code changed after a candidate had been scored."""
        self.leader: TunedCandidate | None = None
        """The best of those with the most epochs."""

    def apply(self, event: Event) -> None:
        super().apply(event)
        match event:
            case CodeStored():
                if self.code and self.code.fingerprints.items() - event.fingerprints.items():
                    self.code_changes += bool(self.timeline)
                    self._try_failures_again()
                self.code = event
            case TuningJobStarted():
                self._start_job(event)
            case TuningJobFinished():
                self._finish_job(event)

    def _try_failures_again(self) -> None:
        """The new code may have mended them, so their last jobs are out once more."""
        for entry, stop in list(self.population.results):
            candidate = self.by_id[entry.id]
            raised = candidate.failure and candidate.failure.kind is FailureKind.EXCEPTION
            if raised and stop > candidate.epochs:
                candidate.failure, candidate.traceback, candidate.running_to = None, "", stop
                self.population.results.remove((candidate, stop))
        self.leader = next(iter(self.ranked()), None)

    def _start_job(self, event: TuningJobStarted) -> None:
        if event.id not in self.by_id:
            genes = {name: hashable(value) for name, value in event.genes.items()}
            made = TunedCandidate(
                event.id, genes, event.parents, last_rung=self.head.rungs[-1], created=event.time
            )
            self.by_id[event.id] = made
            self.population.add(made)
        candidate = self.by_id[event.id]
        candidate.running_to = event.stop
        self.spent_epochs += event.stop - candidate.epochs
        self.population.job_started(event.stop - candidate.epochs)

    def _finish_job(self, event: TuningJobFinished) -> None:
        candidate = self.by_id[event.id]
        stop, candidate.running_to = candidate.running_to or 0, None
        if not (event.reports or event.failure):
            self.spent_epochs -= stop - candidate.epochs
            self.population.spent_epochs = self.spent_epochs
            return
        candidate.reports += event.reports
        candidate.scores += [report.score for report in event.reports]
        candidate.failure, candidate.traceback = event.failure, event.traceback
        candidate.seconds += event.seconds
        candidate.updated, candidate.folder_bytes = event.time, event.folder_bytes
        self.population.results.append((candidate, stop))
        if candidate.has_score:
            self._add_score(candidate.id, candidate.score)
        rivals = self.ranked() if candidate is self.leader else [self.leader, candidate]
        scored = (rival for rival in rivals if rival and rival.has_score)
        self.leader = max(scored, key=lambda rival: rival.standing, default=None)

    @property
    def space(self) -> dict[str, Gene]:
        return {name: stored.gene() for name, stored in self.head.space.items()}

    @property
    def candidates(self) -> list[TunedCandidate]:
        # A copy, since the terminal's thread reads while the driver's thread adds.
        return list(self.by_id.values())

    def ranked(self) -> list[TunedCandidate]:
        """The candidates that have a score, best first."""
        scored = (candidate for candidate in self.candidates if candidate.has_score)
        return sorted(scored, key=lambda candidate: candidate.standing, reverse=True)

    @property
    def winner(self) -> TunedCandidate | None:
        return self.leader if self.ending == "finished" else None

    def find(self, name: str) -> TunedCandidate:
        """The candidate that a user named."""
        if name not in self.by_id:
            listed = [candidate.id for candidate in self.ranked()[:8]]
            raise InputError(f"{self.store} has no candidate {name}. {suggest(name, listed)}")
        return self.by_id[name]
