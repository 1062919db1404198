"""What a worker does with a task."""

from contextlib import suppress
from time import perf_counter
from typing import Any

import torch

from landrace.metrics.calibration import fit_temperature
from landrace.metrics.scores import validation_scores
from landrace.metrics.selection import mean_logits
from landrace.runs.predictions import ValidationLogits
from landrace.runs.records import Epoch
from landrace.train.device import keep_freed_memory, limit_kernel_caches, release_memory
from landrace.train.faults import failure_of
from landrace.train.inputs import Inputs
from landrace.train.job import run_job
from landrace.train.tasks import (
    CombineTask,
    EarlierTestTask,
    Heartbeat,
    Task,
    TaskResult,
    TestTask,
    TrainTask,
    WorkerContext,
)
from landrace.train.testing import run_earlier_test, run_test


def _combine(task: CombineTask, inputs: Inputs) -> Epoch:
    members = [ValidationLogits.read(inputs.store, member) for member in task.members]
    logits, labels = mean_logits([m.logits for m in members], task.temperatures), members[0].labels
    scores: dict[str, Any] = validation_scores(labels, logits, inputs.grades(task.recipe))
    return Epoch(0.0, temperature=fit_temperature(labels, logits), seconds=0.0, **scores)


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
                result.test, result.latency_ms = run_test(task, inputs)
            case EarlierTestTask():
                run_earlier_test(task, inputs)
            case CombineTask():
                result.history = [_combine(task, inputs)]
    except Exception as error:
        result.history, result.failure = heartbeat.history, failure_of(error)
    # A device that has failed fails this too, and its worker is replaced anyway.
    with suppress(RuntimeError):
        release_memory()
    result.seconds = perf_counter() - started
    return result
