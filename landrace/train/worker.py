"""What a worker does with a task."""

from contextlib import suppress
from time import perf_counter

import torch

from landrace.train.device import keep_freed_memory, limit_kernel_caches, release_memory
from landrace.train.faults import failure_of
from landrace.train.inputs import Inputs
from landrace.train.job import run_job
from landrace.train.tasks import Heartbeat, Task, TaskResult, TestTask, TrainTask, WorkerContext
from landrace.train.testing import run_test


def perform(task: Task, context: WorkerContext, heartbeat: Heartbeat) -> TaskResult:
    """It does not raise. A task that fails says how in its result."""
    started, result, inputs = perf_counter(), TaskResult(), Inputs(context, heartbeat)
    keep_freed_memory()
    limit_kernel_caches()
    torch.set_num_threads(context.threads)
    try:
        match task:
            case TrainTask():
                result.history = run_job(task, inputs)
            case TestTask():
                result.test = run_test(task, inputs)
    except Exception as error:
        result.history, result.failure = heartbeat.history, failure_of(error)
    # A device that has failed fails this too, and its worker is replaced anyway.
    with suppress(RuntimeError):
        release_memory()
    result.seconds = perf_counter() - started
    return result
