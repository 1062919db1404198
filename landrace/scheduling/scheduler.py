"""Hand out the tasks of a run's phases, and take their results."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from landrace.runs.events import EarlierTested, Tested
from landrace.runs.predictions import predictions_name
from landrace.runs.records import Epoch
from landrace.runs.training import Training
from landrace.scheduling.failures import FirstFailures, stop_for_the_environment
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.train.tasks import EarlierTestTask, Task, TaskResult, TestTask, TrainTask
from landrace.util.errors import LandraceError
from landrace.util.guards import without_secrets


class Scheduler:
    """What an executor drives: `next_task` for each free worker, and `finish` for each result."""

    def __init__(
        self,
        jobs: Jobs,
        phases: Sequence[Phase],
        time_limit: Callable[[Training], float] = lambda training: math.inf,
        after_job: Sequence[Callable[[Training], None]] = (),
    ) -> None:
        self.jobs, self.state, self._phases = jobs, jobs.state, phases
        self._time_limit, self._after_job = time_limit, after_job
        self._lost = deque(t for t in self.state.trainings.values() if t.running_to)
        """Trainings whose jobs an earlier driver left out."""
        self._first_failures = FirstFailures(self.state.trainings.values())

    def next_task(self) -> Task | None:
        """None, while no task is out, ends the run."""
        task = self.jobs.task_for(self._lost.popleft()) if self._lost else self._ask_phases()
        if task is None or isinstance(task, EarlierTestTask):
            return task
        training = self.state.trainings[task.training]
        self.jobs.out[training.id] = training.epochs
        if isinstance(task, TrainTask):
            return replace(task, seconds=self._time_limit(training))
        return task

    def _ask_phases(self) -> Task | None:
        for number, phase in enumerate(self._phases, 1):
            task = phase.next_task(partial(_total_reserve, self._phases[number:]))
            if task or phase.blocking:
                return task
        return None

    def progress(self, task: Task, history: list[Epoch]) -> None:
        """Take news of a task that is still running."""
        if isinstance(task, TrainTask):
            self.jobs.progress(task, history)

    def finish(self, task: Task, result: TaskResult) -> None:
        """Journal a result. It raises if the run cannot go on."""
        self.jobs.out.pop(task.training, None)
        failure = result.failure
        stop_for_the_environment(failure)
        if failure and isinstance(task, TestTask | EarlierTestTask):
            raise LandraceError(without_secrets(f"{task.training} could not be tested: {failure}"))
        if isinstance(task, EarlierTestTask):
            self.jobs.recorder.record(EarlierTested())
        elif isinstance(task, TestTask):
            assert result.test
            answers = predictions_name(task.model)
            self.jobs.recorder.record(
                Tested(task.training, task.model, result.test, answers, result.latency_ms)
            )
        else:
            self.jobs.finish(task, result)
            training = self.state.trainings[task.training]
            for listener in self._after_job:
                listener(training)
            self._first_failures.add(training.failure)


def _total_reserve(phases: Sequence[Phase]) -> float:
    return sum(phase.reserve() for phase in phases)
