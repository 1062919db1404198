"""The steps that `search`, `train` and `compare` share, from taking the run to ending it."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from landrace.execution.pool import LocalPool, Pool
from landrace.reports.words import data_lines, earlier_lines
from landrace.runs.earlier import EARLIER_WEIGHTS
from landrace.runs.events import Created, Ended, MirrorSettings, Started
from landrace.runs.journal import is_run
from landrace.runs.recorder import Recorder
from landrace.runs.state import RunState
from landrace.tracking.location import mirror_target
from landrace.tracking.process import MirrorProcess
from landrace.train.tasks import WorkerContext
from landrace.util.cache_folder import cache_in_use
from landrace.util.errors import InputError, LandraceError
from landrace.util.guards import without_secrets
from landrace.util.store import Store
from landrace.util.versions import versions
from landrace.workflows.claim import check_destination, claim
from landrace.workflows.datasets import datasets_of
from landrace.workflows.inputs import prepare_context
from landrace.workflows.observer import Observer
from landrace.workflows.request import Request
from landrace.workflows.workflow import Workflow

# Loading MLflow takes a core for seconds, which the workers need to start.
_MIRROR_DELAY_SECONDS = 8
_MIRROR_PATIENCE_SECONDS, _MIRROR_PATIENCE_ON_ERROR_SECONDS = 90, 3


def _open_pool(stack: ExitStack, workflow: Workflow, observer: Observer) -> Pool:
    operation = workflow.operation
    if operation.address or os.environ.get("RAY_ADDRESS"):
        from landrace.execution.cluster import ClusterPool

        pool: Pool = ClusterPool(stack, operation, workflow.most_jobs, observer.say)
    else:
        pool = LocalPool(stack, operation, workflow.most_jobs)
    pool.check_gpus()
    return pool


def _started(workflow: Workflow, state: RunState, pool: Pool) -> Started:
    budget, extends = workflow.begin(state, pool)
    return Started(
        budget=budget,
        extends=extends,
        workers=pool.workers,
        threads=pool.threads,
        hardware=pool.describe(),
        versions=versions(),
        mlflow=MirrorSettings(**workflow.operation.mlflow.model_dump(by_alias=True)),
        tracking_uri=without_secrets(mirror_target(state)),
    )


def _execute(
    workflow: Workflow, recorder: Recorder, context: WorkerContext, pool: Pool, request: Request
) -> None:
    from landrace.train import worker

    observer, perform = request.observer, request.perform or worker.perform
    try:
        pool.open(context)
        scheduler = workflow.scheduler(recorder)
        observer.watch(scheduler.jobs)
        if workflow.shares_each_job(pool):
            from landrace.execution.distributed import run_distributed

            run_distributed(scheduler, context, pool, perform)
        else:
            from landrace.execution.tune import run_on_tune

            hang_seconds = workflow.operation.hang_seconds
            run_on_tune(scheduler, context, pool, perform, hang_seconds, observer.say)
    finally:
        with suppress(OSError):
            recorder.state.store.delete(context.scratch)
    context.remove_inputs()


def _start_mirror(stack: ExitStack, state: RunState) -> MirrorProcess:
    mirror = MirrorProcess(state, mirror_target(state), delay_seconds=_MIRROR_DELAY_SECONDS)
    stack.callback(mirror.stop)
    return mirror


def _finish_mirror(mirror: MirrorProcess, patience_seconds: float, request: Request) -> None:
    if problem := mirror.finish(patience_seconds):
        request.observer.say(
            f"MLflow is behind ({problem}). Nothing is lost: catch it up with "
            f"`landrace sync {request.out}`."
        )


@contextmanager
def _journalling_the_end(
    recorder: Recorder, mirror: MirrorProcess, request: Request
) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        with suppress(OSError, LandraceError):
            failed = isinstance(error, Exception)
            recorder.record(
                Ended("failed" if failed else "interrupted", without_secrets(str(error)))
            )
            _finish_mirror(mirror, _MIRROR_PATIENCE_ON_ERROR_SECONDS, request)
        raise
    recorder.record(Ended("finished"))


def _create(stack: ExitStack, recorder: Recorder, head: Created, claimed: bool) -> None:
    if not claimed:
        claim(stack, recorder)
    if recorder.state.exists:
        raise InputError(f"Another landrace has just made a run in {recorder.state.store}.")
    recorder.record(head)


def _run(stack: ExitStack, workflow: Workflow, recorder: Recorder, request: Request) -> None:
    state, observer = recorder.state, request.observer
    # A new run's folder is taken only once it has a plan, so that a mistake leaves nothing.
    if claimed := is_run(state.store):
        claim(stack, recorder)
    if state.exists:
        if state.head.command != workflow.command:
            raise InputError(
                f"{state.store} holds a {state.head.command} run. Choose another --out."
            )
        workflow.adopt(state)
    dataset, folds = datasets_of(workflow, state, request)
    if not workflow.has_work(state):
        workflow.conclude(state)
        _finish_mirror(_start_mirror(stack, state), _MIRROR_PATIENCE_SECONDS, request)
        return

    name = Path(Store(request.data).name).name.split(".")[0] or "data"
    data = state.head.data if state.exists else replace(dataset.summary(), name=name)
    for line in data_lines(data, dataset.skipped):
        observer.say(line)
    pool = _open_pool(stack, workflow, observer)
    if state.exists:
        observer.say(f"Resuming {state.store}.")
    else:
        _create(stack, recorder, workflow.head(data, pool), claimed)
    if state.head.earlier and not state.store.exists(EARLIER_WEIGHTS):
        if not (earlier := workflow.earlier()):
            raise InputError(f"{state.store} needs the model folder that it began with.")
        earlier.copy_into(state)
    for line in earlier_lines(state):
        observer.say(line)
    # On every start, since files may have been renamed.
    dataset.manifest(folds).write(state.store)

    recorder.record(_started(workflow, state, pool))
    mirror = _start_mirror(stack, state)
    with _journalling_the_end(recorder, mirror, request):
        context = prepare_context(state, pool, folds or [dataset], workflow.needs(state), observer)
        _execute(workflow, recorder, context, pool, request)
    workflow.conclude(state)
    _finish_mirror(mirror, _MIRROR_PATIENCE_SECONDS, request)


def run_workflow(workflow: Workflow, request: Request) -> RunState:
    """Start a run, or resume it, and see it to its end."""
    state = RunState(Store(request.out))
    try:
        check_destination(state.store, request.data)
        with cache_in_use(), ExitStack() as stack:
            recorder = Recorder(state, request.clock, after_write=request.observer.recorded)
            _run(stack, workflow, recorder, request)
    except OSError as error:
        cause = "The disk is full" if error.errno == errno.ENOSPC else "Storage failed"
        raise LandraceError(
            f"{cause}: {without_secrets(str(error))}. Nothing finished is lost. "
            "Put that right, and run the same command to resume."
        ) from None
    return state
