"""The Ray Tune trainable that runs tasks on a worker. Tune reuses it from task to task."""

import gc
import itertools
import queue
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray import cloudpickle, tune

from landrace.runs.records import Epoch, Failure, FailureKind
from landrace.train.faults import failure_of
from landrace.train.shared_files import Context
from landrace.train.tasks import Heartbeat, TaskResult
from landrace.util import s3
from landrace.util.machine import collect_garbage_rarely

_REPORT_SECONDS = 2.0

Perform = Callable[[Any, Any, Heartbeat], TaskResult]
"""What a worker does with a task and the run's context."""


@dataclass
class WorkerReport:
    """What a worker tells the driver every few seconds."""

    beats: int
    history: list[Epoch] = field(default_factory=list)
    """The task's epochs so far, if there is a new one."""
    result: TaskResult | None = None
    device: str = ""


def leaves_worker_unsound(failure: Failure | None) -> bool:
    """After these the worker's CUDA state may be broken, so it gets no other task."""
    return failure is not None and failure.kind in (FailureKind.EXCEPTION, FailureKind.HARDWARE)


class Worker(tune.Trainable):
    """The task runs on a thread, so that `step` can report on it."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        collect_garbage_rarely()
        s3.wait_out_outages()
        super().__init__(*arguments, **options)

    def setup(self, config: dict[str, Any], context: Context, perform: Perform) -> None:
        self._tasks: queue.Queue[tuple[Any, Heartbeat]] = queue.Queue()
        self._results: queue.Queue[TaskResult] = queue.Queue()
        threading.Thread(target=self._work, args=(context, perform), daemon=True).start()
        self.reset_config(config)

    def _work(self, context: Context, perform: Perform) -> None:
        for number in itertools.count():
            task, heartbeat = self._tasks.get()
            try:
                self._results.put(perform(task, context, heartbeat))
            except Exception as error:
                self._results.put(TaskResult(failure=failure_of(error)))
            if number == 0:
                # What outlives the first task is the libraries, which later collections can skip.
                gc.freeze()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._waiting_task: Any = cloudpickle.loads(new_config["task"])
        self._heartbeat, self._reported_epochs = Heartbeat(), 0
        return True

    def step(self) -> dict[str, Any]:
        # Until the first step, Tune may still move this trial to another actor.
        if self._waiting_task:
            self._tasks.put((self._waiting_task, self._heartbeat))
            self._waiting_task = None
        heartbeat = self._heartbeat
        heartbeat.beats += heartbeat.waiting
        report = WorkerReport(heartbeat.beats)
        try:
            report.result = self._results.get(timeout=_REPORT_SECONDS)
            report.device = (
                f"GPU {','.join(map(str, ray.get_gpu_ids())) or 0} of {socket.gethostname()}"
            )
        except queue.Empty:
            if len(history := heartbeat.history) > self._reported_epochs:
                report.history, self._reported_epochs = history, len(history)
        # An unsound worker stays on its trial, for the driver to end or to set aside.
        done = report.result is not None and not leaves_worker_unsound(report.result.failure)
        return {"done": done, "report": cloudpickle.dumps(report)}
