"""Hand out the jobs of a user's own training, and take their results."""

import math
from collections import deque
from dataclasses import replace

from landrace.config import TuneSettings
from landrace.recipes.genes import Genome
from landrace.runs.events import EvolutionClosed, TuningJobFinished, TuningJobStarted
from landrace.runs.recorder import Recorder
from landrace.runs.records import Epoch
from landrace.runs.tuning import TunedCandidate, TuningState
from landrace.scheduling.failures import FirstFailures, stop_for_the_environment
from landrace.scheduling.retention import TunedFolders
from landrace.scheduling.stop_rules import StopRules
from landrace.search.chooser import Chooser
from landrace.search.cost_model import CostModel
from landrace.search.history import History, Proposal
from landrace.search.space import Space
from landrace.train.tasks import TaskResult
from landrace.usercode.tasks import UserResult, UserTask
from landrace.util.errors import LandraceError
from landrace.util.guards import without_secrets
from landrace.util.seeds import derive_seed

# Of the time that the leader should need to finish.
_RESERVE_MARGIN = 1.5
_CLOSING_SECONDS = 4
# A candidate of which the budget would not hold this many has to be worth its time.
_AFFORDABLE_TRAININGS = 40
# Nothing tells how long a user's epoch takes until one has ended.
_FIRST_SILENCE_SECONDS, _SILENT_EPOCHS = 6 * 3600, 20


class TuningScheduler:
    """It keeps nothing that the journal does not tell, so a new one can take up any run."""

    def __init__(
        self, recorder: Recorder[TuningState], settings: TuneSettings, finish_now: bool = False
    ) -> None:
        self.recorder, self.state, self._settings = recorder, recorder.state, settings
        state, head = self.state, self.state.head
        self._budget = budget = state.budget or head.budget
        space = Space(state.space)
        self._cost = CostModel(space, state.population)
        self._history = History(
            space,
            head.rungs,
            state.population,
            math.inf if budget.timed else budget.amount,
            self._cost.epoch_seconds if budget.timed else None,
        )
        seconds = budget.amount / budget.pace(state.start.gpus) * state.start.workers
        self._history.affordable_cost = seconds / _AFFORDABLE_TRAININGS / head.rungs[-1]
        self._chooser = Chooser(self._history, head.strategy, head.seed, lambda genes: True, ())
        self._rules = StopRules(recorder, settings.target_score, settings.patience)
        self._folders = TunedFolders(state)
        self._first_failures = FirstFailures(state.candidates)
        # A training that cannot load what it saved fails only its best candidates.
        continued = (c for c in state.candidates if c.epochs > head.rungs[0])
        self._continuing_failures = FirstFailures(continued, "jobs that went on from a folder")
        self.out: dict[str, int] = {}
        """The candidates that have a job out, and the epochs that each had done before it."""
        self._lost = deque(candidate for candidate in state.candidates if candidate.running_to)
        if finish_now:
            self._stop_breeding()

    def _stop_breeding(self) -> None:
        """Of the jobs that an earlier driver left out, only the leader's goes on."""
        if not self.state.evolution_closed:
            self.recorder.record(EvolutionClosed())
        kept = self.state.leader or next(iter(self._lost), None)
        for candidate in [lost for lost in self._lost if lost is not kept]:
            self._lost.remove(candidate)
            self.recorder.record(TuningJobFinished(candidate.id))

    def hang_seconds(self) -> float:
        """How long a job may go without a report."""
        if "hang_seconds" in self._settings.model_fields_set:
            return self._settings.hang_seconds
        slowest = _SILENT_EPOCHS * self._cost.slowest_epoch()
        return max(self._settings.hang_seconds, slowest or _FIRST_SILENCE_SECONDS)

    def next_task(self) -> UserTask | None:
        """None, while no task is out, ends the run."""
        candidate = self._lost.popleft() if self._lost else self._start_a_job()
        if not candidate:
            if not (self.out or self.state.leader):
                raise LandraceError(f"No candidate has a score. {self._why_none()}")
            return None
        self.out[candidate.id] = candidate.epochs
        seed = derive_seed(self.state.head.seed, candidate.id)
        return UserTask(
            candidate.id, candidate.genes, seed, candidate.epochs, candidate.running_to or 0
        )

    def _why_none(self) -> str:
        failures = [candidate.failure for candidate in self.state.candidates if candidate.failure]
        return f"The last failure: {failures[-1]}" if failures else "Give it a larger --budget."

    def _start_a_job(self) -> TunedCandidate | None:
        state = self.state
        if not state.evolution_closed and (
            reason := self._rules.target_met(state.candidates) or self._rules.stalled()
        ):
            self.recorder.record(EvolutionClosed(reason))
        chosen = self._leader_if_due() or (
            None if state.evolution_closed else self._chooser.choose(self._affordable)
        )
        if isinstance(chosen, Proposal):
            name, stop = f"c{len(state.by_id) + 1:03d}", state.head.rungs[0]
            self.recorder.record(TuningJobStarted(name, stop, chosen.genes, chosen.parents))
            return state.by_id[name]
        if chosen:
            self.recorder.record(TuningJobStarted(chosen.id, self._history.next_rung(chosen)))
        return state.by_id[chosen.id] if chosen else None

    def _epochs_in_reach(self, genes: Genome) -> float:
        """How many more of a genome's epochs the budget holds."""
        if not self._budget.timed:
            return self._history.epochs_left
        left = self.recorder.clock.seconds_left(self._budget) - _CLOSING_SECONDS
        return left / self._cost.epoch_seconds(genes)

    def _furthest_rung(self, candidate: TunedCandidate) -> int:
        done = candidate.running_to or candidate.epochs
        reach = candidate.epochs + self._epochs_in_reach(candidate.genes)
        return max([done, *(rung for rung in self._history.rungs if rung <= reach)])

    def _leader_if_due(self) -> TunedCandidate | None:
        """The leader goes on once breeding is over, or any later would be too late to finish it."""
        leader = self.state.leader
        if not leader or leader.running_to:
            return None
        needed = self._furthest_rung(leader) - leader.epochs
        spare = self._epochs_in_reach(leader.genes) - _RESERVE_MARGIN * needed
        # A job cannot be cut short, so the time for one more must be to spare.
        due = self.state.evolution_closed or (self._budget.timed and spare < needed)
        return leader if needed and due else None

    def _affordable(self, genes: Genome, epochs_done: int) -> bool:
        """Under a clock, a job is worth starting only if its candidate can still draw level."""
        if not (self._budget.timed and self.state.candidates):
            return True
        rung = next(rung for rung in self._history.rungs if rung > epochs_done)
        goal = max(rung, self._furthest_rung(self.state.leader) if self.state.leader else 0)
        return goal - epochs_done <= self._epochs_in_reach(genes)

    def progress(self, task: UserTask, history: list[Epoch]) -> None:
        """A user's reports come back with the job."""

    def finish(self, task: UserTask, result: TaskResult) -> None:
        """Journal a result. It raises if the run cannot go on."""
        del self.out[task.candidate]
        stop_for_the_environment(failure := result.failure)
        failure = failure and replace(failure, cause=without_secrets(failure.cause))
        event = TuningJobFinished(task.candidate, failure=failure, seconds=result.seconds)
        if isinstance(result, UserResult):
            event.reports, event.folder_bytes = result.reports, result.folder_bytes
            event.traceback = without_secrets(result.traceback)
        self.recorder.record(event)
        self._folders.after_job(self.state.by_id[task.candidate], task.start_epoch)
        self._folders.trim(self._settings.checkpoint_limit)
        (self._continuing_failures if task.start_epoch else self._first_failures).add(failure)
