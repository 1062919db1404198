"""Give Ray Tune the scheduler's tasks, and deal with workers that die, hang or have bad GPUs."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import ray
from ray import cloudpickle
from ray.tune.search import Searcher

from landrace.execution.actor import WorkerReport, leaves_worker_unsound
from landrace.execution.pool import Pool
from landrace.runs.records import Epoch, Failure, FailureKind
from landrace.train.tasks import EarlierTestTask, Task, TaskResult, TestTask
from landrace.util.errors import LandraceError

MAX_ATTEMPTS = 4
FAULTS_TO_SET_ASIDE = 2


class TaskSource(Protocol):
    """A search's scheduler, or that of a user's own training."""

    def next_task(self) -> Any: ...

    def progress(self, task: Any, history: list[Epoch]) -> None: ...

    def finish(self, task: Any, result: TaskResult) -> None: ...


@dataclass
class _Attempt:
    """A task that is on a worker, or on its way to one."""

    task: Any
    number: int = 1
    beats: int = -1
    last_progress: float | None = None
    hung: bool = False


def _end_worker(trial: Any) -> None:
    if actor := trial.temporary_state.ray_actor:
        ray.kill(actor)


class Dispatcher(Searcher):
    """A Tune searcher that suggests as many tasks as there are live workers."""

    def __init__(
        self,
        scheduler: TaskSource,
        pool: Pool,
        hang_seconds: Callable[[], float],
        say: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._scheduler, self._pool = scheduler, pool
        self._hang_seconds, self._say = hang_seconds, say
        self.finished = False
        self._running: dict[str, _Attempt] = {}
        self._retries: deque[_Attempt] = deque()
        self._waiting_for_a_result = False
        self._device_faults: Counter[str] = Counter()
        self._set_aside: dict[str, Any] = {}
        """Idle trials, by id, that hold faulty devices so that no task gets them."""

    def suggest(self, trial_id: str) -> Any:
        """A trial's config; None to wait; or FINISHED."""
        taken = len(self._running) + len(self._set_aside)
        if taken >= self._pool.slots() or self._waiting_for_a_result:
            return None
        if self._retries:
            attempt = self._retries.popleft()
        elif task := self._scheduler.next_task():
            attempt = _Attempt(task)
        else:
            self._waiting_for_a_result, self.finished = True, not self._running
            for trial in self._set_aside.values() if self.finished else ():
                _end_worker(trial)
            return Searcher.FINISHED if self.finished else None
        self._running[trial_id] = attempt
        return {"task": cloudpickle.dumps(attempt.task)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results arrive through `on_report`, and errors through `on_death`."""

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its searcher, but only the journal is ever resumed from.
        return {}

    def _take_back(self, trial: Any) -> _Attempt:
        self._waiting_for_a_result = False
        return self._running.pop(trial.trial_id)

    def on_report(self, trial: Any, report: WorkerReport) -> None:
        if not (attempt := self._running.get(trial.trial_id)):
            return
        if report.result is None:
            if report.beats != attempt.beats:
                attempt.beats, attempt.last_progress = report.beats, time.monotonic()
            if report.history:
                self._scheduler.progress(attempt.task, report.history)
            return
        self._take_back(trial)
        failure = report.result.failure
        if failure and failure.kind is FailureKind.HARDWARE:
            self._retries.append(_Attempt(attempt.task, attempt.number))
            self._blame_device(trial, report.device, failure)
            return
        if leaves_worker_unsound(failure):
            _end_worker(trial)
        self._settle(attempt, report.result, worth_retrying=False)

    def on_death(self, trial: Any) -> None:
        if trial.trial_id not in self._running:
            self._set_aside.pop(trial.trial_id, None)
            return
        attempt, error = self._take_back(trial), str(trial.get_error()).lower()
        failure = Failure(FailureKind.CRASHED, f"{MAX_ATTEMPTS} workers died on it")
        if attempt.hung:
            failure = Failure(FailureKind.HUNG, f"no progress for {self._hang_seconds():g} seconds")
        elif "out of memory" in error or "low on memory" in error:
            # Ray says only in its message that it ended a worker to save the node.
            failure = replace(failure, kind=FailureKind.OUT_OF_MEMORY)
            if isinstance(attempt.task, Task):
                attempt.task = replace(attempt.task, micro_batches=2 * attempt.task.micro_batches)
        self._settle(attempt, TaskResult(failure=failure), worth_retrying=not attempt.hung)

    def _settle(self, attempt: _Attempt, result: TaskResult, worth_retrying: bool) -> None:
        # A test's weights have already been through validation, so any error of its may pass.
        worth_retrying |= isinstance(attempt.task, TestTask | EarlierTestTask)
        if result.failure and worth_retrying and attempt.number < MAX_ATTEMPTS:
            self._retries.append(_Attempt(attempt.task, attempt.number + 1))
        else:
            self._scheduler.finish(attempt.task, result)

    def _blame_device(self, trial: Any, device: str, failure: Failure) -> None:
        self._device_faults[device] += 1
        if self._device_faults[device] < FAULTS_TO_SET_ASIDE:
            _end_worker(trial)
            return
        self._set_aside[trial.trial_id] = trial
        if len(self._set_aside) >= max(self._pool.workers, self._pool.slots()):
            raise LandraceError(
                f"No sound GPU is left. {device} failed with {failure.cause}. Nothing finished is "
                "lost. Reset or replace it, and run the same command to resume."
            )
        self._say(f"{device} gets no more jobs, because it keeps failing: {failure.cause}")

    def end_hung_workers(self, trials: list[Any]) -> None:
        now = time.monotonic()
        for trial_id, attempt in self._running.items():
            silence = now - (attempt.last_progress or now)
            if silence > self._hang_seconds() and not attempt.hung:
                attempt.hung = True
                _end_worker(next(t for t in reversed(trials) if t.trial_id == trial_id))
