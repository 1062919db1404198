"""The steps that every command that trains shares, from taking the run to ending it."""

import errno
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from landrace.config import Operation
from landrace.execution.pool import LocalPool, Pool
from landrace.runs.base_state import BaseState
from landrace.runs.events import Ended, Event, MirrorSettings, Started
from landrace.runs.journal import is_run
from landrace.runs.recorder import Recorder, State
from landrace.tracking.location import mirror_target
from landrace.tracking.process import MirrorProcess
from landrace.train.shared_files import remove_inputs
from landrace.util import s3
from landrace.util.cache_folder import cache_in_use
from landrace.util.errors import InputError, LandraceError
from landrace.util.guards import without_secrets
from landrace.util.store import Store
from landrace.util.versions import versions
from landrace.workflows.claim import check_command, check_destination, claim
from landrace.workflows.request import Request
from landrace.workflows.workflow import Workflow

# Loading MLflow takes a core for seconds, which the workers need to start.
_MIRROR_DELAY_SECONDS = 8
_MIRROR_PATIENCE_SECONDS, _MIRROR_PATIENCE_ON_ERROR_SECONDS = 90, 3


def joins_a_cluster(operation: Operation) -> bool:
    return bool(operation.address or os.environ.get("RAY_ADDRESS"))


def _open_pool(stack: ExitStack, workflow: Workflow[Any], request: Request) -> Pool:
    operation = workflow.operation
    if joins_a_cluster(operation):
        from landrace.execution.cluster import ClusterPool

        pool: Pool = ClusterPool(stack, operation, workflow.most_jobs, request.observer.say)
    else:
        pool = LocalPool(stack, operation, workflow.most_jobs)
    pool.check_gpus()
    pool.count_on(request.clock)
    return pool


def _started(workflow: Workflow[State], recorder: Recorder[State], pool: Pool) -> Started:
    budget, extends = workflow.begin(recorder, pool)
    return Started(
        budget=budget,
        extends=extends,
        workers=pool.workers,
        threads=pool.threads,
        hardware=pool.describe(),
        versions=versions(),
        mlflow=MirrorSettings(**workflow.operation.mlflow.model_dump(by_alias=True)),
        tracking_uri=without_secrets(mirror_target(recorder.state)),
        gpus=pool.gpus,
        gpu_price=workflow.operation.gpu_price or recorder.state.start.gpu_price,
    )


def _start_mirror(stack: ExitStack, state: BaseState) -> MirrorProcess:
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
    recorder: Recorder[Any], mirror: MirrorProcess, request: Request
) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        with suppress(OSError, LandraceError):
            failed = isinstance(error, Exception)
            recorder.record(
                Ended("failed" if failed else "interrupted", without_secrets(str(error)))
            )
            remove_inputs(recorder.state.store)
            _finish_mirror(mirror, _MIRROR_PATIENCE_ON_ERROR_SECONDS, request)
        raise


def _create(stack: ExitStack, recorder: Recorder[Any], head: Event, claimed: bool) -> None:
    if not claimed:
        claim(stack, recorder)
    if recorder.state.exists:
        raise InputError(f"Another landrace has just made a run in {recorder.state.store}.")
    recorder.record(head)


def _run(
    stack: ExitStack, workflow: Workflow[State], recorder: Recorder[State], request: Request
) -> None:
    state, observer = recorder.state, request.observer
    # A new run's folder is taken only once it has a plan, so that a mistake leaves nothing.
    if claimed := is_run(state.store):
        check_command(state.store, workflow.command)
        claim(stack, recorder)
    if state.exists:
        workflow.adopt(state)
    workflow.read_inputs(state)
    if not workflow.has_work(state):
        workflow.conclude(state)
        _finish_mirror(_start_mirror(stack, state), _MIRROR_PATIENCE_SECONDS, request)
        return

    workflow.introduce(state)
    pool = _open_pool(stack, workflow, request)
    if state.exists:
        observer.say(f"Resuming {state.store}.")
    else:
        _create(stack, recorder, workflow.head(pool), claimed)
    recorder.record(_started(workflow, recorder, pool))
    mirror = _start_mirror(stack, state)
    with _journalling_the_end(recorder, mirror, request), s3.waiting_out_outages():
        workflow.execute(recorder, pool)
        remove_inputs(state.store)
        recorder.record(Ended("finished"))
    workflow.conclude(state)
    _finish_mirror(mirror, _MIRROR_PATIENCE_SECONDS, request)


def run_workflow(workflow: Workflow[State], request: Request) -> State:
    """Start a run, or resume it, and see it to its end."""
    try:
        state = workflow.new_state(Store(request.out))
        check_destination(state.store)
        # S3 has just answered, so from here on an error is an outage and not a wrong address.
        patience = nullcontext() if state.store.folder else s3.waiting_out_outages()
        with cache_in_use(), ExitStack() as stack, patience:
            recorder = Recorder(state, request.clock, after_write=request.observer.recorded)
            _run(stack, workflow, recorder, request)
    except OSError as error:
        cause = "The disk is full" if error.errno == errno.ENOSPC else "Storage failed"
        raise LandraceError(
            f"{cause}: {without_secrets(str(error))}. Nothing finished is lost. "
            "Put that right, and run the same command to resume."
        ) from None
    return state
