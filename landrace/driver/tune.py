"""Run a schedule on Ray Tune: each job is a trial on a reused actor."""

import gc
import itertools
import os
import queue
import socket
import tempfile
import threading
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import cloudpickle, tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from landrace.core.errors import LandraceError
from landrace.core.machine import collect_garbage_rarely
from landrace.driver.orders import Order, Outcome, Perform, Pulse, Schedule, Workshop
from landrace.driver.pool import Pool
from landrace.train.faults import is_hardware_fault

MAX_DEATHS = 4
FAULTS_TO_SET_ASIDE = 2
_REPORT_SECONDS = 2.0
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


def _device() -> str:
    return f"GPU {','.join(map(str, ray.get_gpu_ids())) or 0} of {socket.gethostname()}"


class Worker(tune.Trainable):
    """The job runs on a thread, so that `step` can report on it every few seconds."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        collect_garbage_rarely()
        super().__init__(*arguments, **options)

    def setup(self, config: dict[str, Any], shop: Workshop, perform: Perform) -> None:
        self._orders: queue.Queue[tuple[Order, Pulse]] = queue.Queue()
        self._outcomes: queue.Queue[Outcome | Exception] = queue.Queue()
        self._error: Exception | None = None
        threading.Thread(target=self._work, args=(shop, perform), daemon=True).start()
        self.reset_config(config)

    def _work(self, shop: Workshop, perform: Perform) -> None:
        for job in itertools.count():
            order, pulse = self._orders.get()
            try:
                self._outcomes.put(perform(order, shop, pulse))
            except Exception as error:
                self._outcomes.put(error)
            if job == 0:
                # What outlives the first job is the libraries, which later collections can skip.
                gc.freeze()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._pulse, self._reported = Pulse(), 0
        self._orders.put((cloudpickle.loads(new_config["order"]), self._pulse))
        return True

    def step(self) -> dict[str, Any]:
        if self._error and is_hardware_fault(self._error):
            # The driver either ends this actor, or leaves it here to keep jobs off its device.
            time.sleep(_REPORT_SECONDS)
            return {"idle": True}
        if self._error:
            # Raising makes Tune replace this actor, whose CUDA state may now be broken.
            raise self._error
        try:
            outcome = self._outcomes.get(timeout=_REPORT_SECONDS)
        except queue.Empty:
            pulse = self._pulse
            pulse.beats += pulse.waiting
            fresh, self._reported = len(pulse.history) > self._reported, len(pulse.history)
            return {"beats": pulse.beats, "news": cloudpickle.dumps(pulse.history if fresh else [])}
        if isinstance(outcome, Exception):
            self._error, place = outcome, traceback.extract_tb(outcome.__traceback__)[-1]
            where = f"{os.path.basename(place.filename)}, line {place.lineno}"
            failure = f"{type(outcome).__name__}: {str(outcome)[:500]} ({where})"
            return {"failure": failure, "device": _device() if is_hardware_fault(outcome) else ""}
        return {"done": True, "outcome": cloudpickle.dumps(outcome)}


@dataclass
class _Flight:
    order: Order
    beats: int = -1
    heard: float | None = None
    failure: str | None = None


class Dispatcher(Searcher):
    """Gives Tune the schedule's jobs, as many as there are live workers, and watches them."""

    def __init__(
        self, schedule: Schedule, pool: Pool, hang_seconds: float, say: Callable[[str], None]
    ) -> None:
        super().__init__()
        self._say = say
        self._device_faults: Counter[str] = Counter()
        self._set_aside: dict[str, Any] = {}
        """Idle trials, by id, that hold the resources of faulty devices."""
        self.schedule, self.pool, self.hang_seconds = schedule, pool, hang_seconds
        self.finished = False
        self._flights: dict[str, _Flight] = {}
        self._again: deque[Order] = deque()
        self._deaths: Counter[tuple[str, str, int]] = Counter()
        self._waiting_for_a_result = False

    def suggest(self, trial_id: str) -> Any:
        taken = len(self._flights) + len(self._set_aside)
        if taken >= self.pool.slots() or self._waiting_for_a_result:
            return None
        order = self._again.popleft() if self._again else self.schedule.next()
        if order is None:
            self._waiting_for_a_result, self.finished = True, not self._flights
            for trial in self._set_aside.values() if self.finished else ():
                ray.kill(trial.temporary_state.ray_actor)
            return Searcher.FINISHED if self.finished else None
        self._flights[trial_id] = _Flight(order)
        return {"order": cloudpickle.dumps(order)}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Results arrive through `_Events`, which also sees the errors' causes."""

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles its searcher, but only the journal is ever resumed from.
        return {}

    def _land(self, trial: Any) -> _Flight:
        self._waiting_for_a_result = False
        return self._flights.pop(trial.trial_id)

    def hear(self, trial: Any, result: dict[str, Any]) -> None:
        if "outcome" in result:
            self.schedule.finish(self._land(trial).order, cloudpickle.loads(result["outcome"]))
            return
        if "idle" in result:
            return
        flight = self._flights[trial.trial_id]
        if result.get("device"):
            self._blame_device(trial, result["device"], result["failure"])
            return
        if "failure" in result:
            flight.failure = result["failure"]
            return
        if result["beats"] != flight.beats:
            flight.beats, flight.heard = result["beats"], time.monotonic()
        if history := cloudpickle.loads(result["news"]):
            self.schedule.progress(flight.order, history)

    def _blame_device(self, trial: Any, device: str, cause: str) -> None:
        """The job goes elsewhere, as after a worker's death, and is not held to blame."""
        self._again.append(self._land(trial).order)
        self._device_faults[device] += 1
        if self._device_faults[device] < FAULTS_TO_SET_ASIDE:
            ray.kill(trial.temporary_state.ray_actor)
            return
        self._set_aside[trial.trial_id] = trial
        if len(self._set_aside) >= max(self.pool.workers, self.pool.slots()):
            raise LandraceError(
                f"No sound GPU is left. {device} failed with {cause}. Nothing finished is lost. "
                "Reset or replace it, and run the same command to resume."
            )
        self._say(f"{device} gets no more jobs, because it keeps failing: {cause}")

    def settle_error(self, trial: Any) -> None:
        if trial.trial_id not in self._flights:
            self._set_aside.pop(trial.trial_id, None)
            return
        flight, error = self._land(trial), trial.get_error()
        order = flight.order
        job = (order.kind, order.id, order.stop)
        self._deaths[job] += 1
        no_memory = "out of memory" in str(error).lower() or "low on memory" in str(error)
        # A test's weights have already been through validation, so its errors may well pass.
        if flight.failure and (order.kind != "test" or self._deaths[job] >= MAX_DEATHS):
            failure = flight.failure
        elif self._deaths[job] >= MAX_DEATHS:
            failure = (
                f"{'out of memory' if no_memory else 'crashed'}: {MAX_DEATHS} workers died on it"
            )
        else:
            self._again.append(replace(order, micro_batches=order.micro_batches * (1 + no_memory)))
            return
        self.schedule.finish(order, Outcome(failure=failure))

    def end_hung_jobs(self, trials: list[Any]) -> None:
        now = time.monotonic()
        for trial_id, flight in self._flights.items():
            if flight.heard and now - flight.heard > self.hang_seconds and not flight.failure:
                flight.failure = f"hung: no progress for {self.hang_seconds:g} seconds"
                trial = next(trial for trial in reversed(trials) if trial.trial_id == trial_id)
                ray.kill(trial.temporary_state.ray_actor)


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
        self._due.append((self.dispatcher.hear, trial, result))

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
        self._due.append((self.dispatcher.settle_error, trial))

    def on_step_end(self, iteration: int, trials: Any, **_: Any) -> None:
        while self._due:
            handle, *arguments = self._due.popleft()
            handle(*arguments)
        self.dispatcher.end_hung_jobs(trials)


def run_on_tune(
    schedule: Schedule,
    shop: Workshop,
    pool: Pool,
    perform: Perform,
    hang_seconds: float,
    say: Callable[[str], None],
) -> None:
    os.environ.update(_TUNE_SETTINGS)
    dispatcher = Dispatcher(schedule, pool, hang_seconds, say)
    trainable = tune.with_parameters(Worker, shop=shop, perform=perform)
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
        tuner.fit()
    if not dispatcher.finished:
        raise LandraceError("Ray Tune stopped early. Run the same command to resume.")
