"""End a search before its budget does: at a target score, or when it has stopped gaining."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from landrace.planning import constants
from landrace.runs.candidate import RunCandidate
from landrace.runs.events import EvolutionClosed
from landrace.runs.recorder import Recorder
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.train.tasks import Task
from landrace.util.units import duration


@dataclass(frozen=True)
class StopRules:
    """Each rule gives its reason in words once it is met, and nothing until then."""

    recorder: Recorder[Any]
    target_score: float | None
    patience: float | None

    def target_met(self, candidates: Iterable[RunCandidate]) -> str:
        """Only a finished training counts, since an early score may fall again."""
        if self.target_score is not None:
            for candidate in candidates:
                if candidate.finished and (candidate.val_score or 0) >= self.target_score:
                    return f"{candidate.id} reached the target score of {self.target_score:g}"
        return ""

    def stalled(self) -> str:
        """Time without workers does not count."""
        last_gain, clock = self.recorder.state.last_gain, self.recorder.clock
        if not self.patience or last_gain is None:
            return ""
        waited = clock.spent_seconds() - max(last_gain, clock.working_since)
        return f"the best score had not risen for {duration(self.patience)}" * (
            waited > self.patience
        )


class StopPhase(Phase):
    """A stalled search still gives its leaders their first long trainings, which gain most."""

    def __init__(self, jobs: Jobs, rules: StopRules) -> None:
        super().__init__(jobs)
        self._rules = rules

    def _owes_long_trainings(self) -> bool:
        plan, begun = self.state.plan, self.state.fine_tunes
        if plan.has_trials:
            return len({training.family for training in begun}) < len(plan.families)
        return bool(plan.probes) and len(begun) < constants.FINE_TUNED_MODELS

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        if not self.state.evolution_closed:
            stalled = self._rules.stalled()
            if stalled and self._owes_long_trainings():
                stalled = ""
            if reason := self._rules.target_met(self.state.candidates) or stalled:
                self.jobs.recorder.record(EvolutionClosed(reason))
        return None
