"""Run a scheduler's tasks on Ray Tune: each is a trial on a reused actor."""

import os
import tempfile
from collections import deque
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

from ray import cloudpickle, tune
from ray.air.execution._internal.actor_manager import RayActorManager
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.tune.schedulers import FIFOScheduler

from landrace.execution.actor import Perform, Worker
from landrace.execution.dispatcher import Dispatcher, TaskSource
from landrace.execution.pool import Pool
from landrace.train.shared_files import Context
from landrace.util.errors import LandraceError

_TUNE_SETTINGS = {
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_DISABLE_AUTO_INIT": "1",
    # The journal is what resumes, so Tune need not keep saving its own state.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "5",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # The newer output prints a banner even when it is told to be silent.
    "RAY_AIR_NEW_OUTPUT": "0",
}


class _NewestFirst(FIFOScheduler):
    """Gives a freed actor to the job that was asked for in its place.

    Tune would give it to the oldest waiting job and kill the actor being started for that one,
    so that a large pool never finished starting.
    """

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        newest = tune_controller.get_trials()[-1:]
        return next((trial for trial in newest if trial.status == "PENDING"), None)


class _Events(tune.Callback):
    """Tune takes an exception in a trial's callback for that trial's, so hold it until later."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher = dispatcher
        self._due: deque[tuple[Any, ...]] = deque()

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: Any, **_: Any
    ) -> None:
        self._due.append((self.dispatcher.on_report, trial, cloudpickle.loads(result["report"])))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._due.append((self.dispatcher.on_death, trial))

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        while self._due:
            handle, *arguments = self._due.popleft()
            handle(*arguments)
        self.dispatcher.end_hung_workers(trials)


_report_failure = RayActorManager._actor_task_failed


def _report_any_death(manager: Any, tracked_actor_task: Any, exception: Exception) -> None:
    """Tune would end the whole run when Ray kills a worker to free memory."""
    if isinstance(exception, OutOfMemoryError):
        exception = RayActorError(error_msg="Ray ended the worker: the node is out of memory.")
    _report_failure(manager, tracked_actor_task, exception)


def run_on_tune(
    scheduler: TaskSource,
    context: Context,
    pool: Pool,
    perform: Perform,
    hang_seconds: Callable[[], float],
    say: Callable[[str], None],
) -> None:
    """Returns when the scheduler has no more tasks."""
    os.environ.update(_TUNE_SETTINGS)
    dispatcher = Dispatcher(scheduler, pool, hang_seconds, say)
    trainable = tune.with_parameters(Worker, context=context, perform=perform)
    with tempfile.TemporaryDirectory(
        prefix="tune", dir=pool.scratch, ignore_cleanup_errors=True
    ) as scratch:
        tuner = tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([pool.bundle])),
            tune_config=tune.TuneConfig(
                search_alg=dispatcher,
                scheduler=_NewestFirst(),
                num_samples=-1,
                max_concurrent_trials=4096,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: "job",
            ),
            run_config=tune.RunConfig(
                name="landrace",
                storage_path=scratch,
                verbose=0,
                callbacks=[_Events(dispatcher)],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        with patch.object(RayActorManager, "_actor_task_failed", _report_any_death):
            tuner.fit()
    if not dispatcher.finished:
        raise LandraceError("Ray Tune stopped early. Run the same command to resume.")
