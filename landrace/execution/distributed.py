"""Spread one training over several workers with Ray Train, at the recipe's batch size."""

import math
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from uuid import uuid4

import msgspec
from ray import train
from ray.train.torch import TorchConfig, TorchTrainer

from landrace.execution.pool import WAIT_FOR_WORKERS_SECONDS, Pool
from landrace.runs.records import FailureKind
from landrace.scheduling.scheduler import Scheduler
from landrace.train.tasks import Heartbeat, Perform, Task, TaskResult, TrainTask, WorkerContext
from landrace.util import s3
from landrace.util.errors import LandraceError, last_line
from landrace.util.store import Store

_NEWS_SECONDS = 2
_RESTARTS = 3
# How long Ray Train waits for the workers in each try.
_START_SECONDS = 60


@contextmanager
def _every_few_seconds(action: Callable[[], None]) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(_NEWS_SECONDS):
            with suppress(OSError):
                action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


class _Mailbox:
    """How workers tell the driver of a task: through the run, which every node can write."""

    def __init__(self, context: WorkerContext, name: str) -> None:
        self._store, self._name = Store(context.run), f"{context.scratch}/{name}.json"

    def put(self, result: TaskResult) -> None:
        self._store.write(self._name, msgspec.json.encode(result))

    def get(self) -> TaskResult:
        with suppress(FileNotFoundError):
            return msgspec.json.decode(self._store.read(self._name), type=TaskResult)
        return TaskResult()


def _on_each_worker(task: Task, context: WorkerContext, perform: Perform, attempt: str) -> None:
    s3.wait_out_outages()
    heartbeat, news = Heartbeat(), _Mailbox(context, attempt)
    leads = train.get_context().get_world_rank() == 0
    telling = _every_few_seconds(lambda: news.put(TaskResult(heartbeat.history)))
    with telling if leads else nullcontext():
        result = perform(task, context, heartbeat)
    if result.failure and result.failure.kind is FailureKind.OUT_OF_MEMORY:
        _Mailbox(context, f"{attempt}-memory").put(result)
    # All workers diverge together. After any other failure the rest are waiting for this one.
    if result.failure and result.failure.kind is not FailureKind.DIVERGED:
        raise RuntimeError(str(result.failure))
    if leads:
        news.put(result)


def _trainer(loop: Callable[[], None], pool: Pool, storage: str) -> TorchTrainer:
    # By default, Ray Train would wait for ever for a worker that is lost and never replaced.
    starts = math.ceil(WAIT_FOR_WORKERS_SECONDS / _START_SECONDS)
    failures = train.FailureConfig(max_failures=_RESTARTS, controller_failure_limit=starts)
    return TorchTrainer(
        loop,
        # NCCL cannot put two workers on one GPU.
        torch_config=TorchConfig(backend="nccl" if pool.bundle.get("GPU") == 1 else "gloo"),
        scaling_config=train.ScalingConfig(
            num_workers=pool.workers, use_gpu="GPU" in pool.bundle, resources_per_worker=pool.bundle
        ),
        run_config=train.RunConfig(storage_path=storage, failure_config=failures),
    )


def _train(
    task: Task, scheduler: Scheduler, context: WorkerContext, pool: Pool, perform: Perform
) -> TaskResult:
    """Out of memory, it starts again with smaller micro-batches."""
    attempt = uuid4().hex
    news = _Mailbox(context, attempt)
    try:
        with (
            tempfile.TemporaryDirectory(dir=pool.scratch, ignore_cleanup_errors=True) as scratch,
            _every_few_seconds(lambda: scheduler.progress(task, news.get().history)),
        ):
            storage = scratch if pool.scratch else f"{context.run}/{context.scratch}"
            _trainer(lambda: _on_each_worker(task, context, perform, attempt), pool, storage).fit()
    except train.TrainingFailedError as error:
        out_of_memory = _Mailbox(context, f"{attempt}-memory").get().failure
        if (there := pool.slots()) < pool.workers:
            raise pool.too_few(there) from None
        if not (out_of_memory and task.micro_batches < task.recipe.batch_size // 2):
            raise LandraceError(f"The training failed: {last_line(error)}") from None
        smaller = replace(task, micro_batches=2 * task.micro_batches)
        return _train(smaller, scheduler, context, pool, perform)
    return news.get()


def _on_one_worker(task: Task, context: WorkerContext, pool: Pool, perform: Perform) -> TaskResult:
    for _ in range(1 + _RESTARTS):
        if not (result := pool.run(perform, task, context, Heartbeat())).failure:
            break
    return result


def run_distributed(
    scheduler: Scheduler, context: WorkerContext, pool: Pool, perform: Perform
) -> None:
    """One task at a time: all workers share a job, and one of them runs any other."""
    pool.wait_for_all()
    while task := scheduler.next_task():
        if isinstance(task, TrainTask):
            scheduler.finish(task, _train(task, scheduler, context, pool, perform))
        else:
            scheduler.finish(task, _on_one_worker(task, context, pool, perform))
