"""GPUs that cannot be used, or that fail."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from ray import cloudpickle

from landrace.config import Operation
from landrace.execution.pool import LocalPool
from landrace.train import gpu_check, worker
from landrace.train.tasks import TestTask
from landrace.util.errors import LandraceError
from landrace.workflows.observer import Observer
from tests.support.commands import wait_for
from tests.support.searches import search_in_process

no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Makes the driver's tool report a card."""

    def report(line):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{line}'")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return report


@no_gpu
def test_a_gpu_that_is_counted_but_runs_no_kernel_stops_the_search(
    card, leaves, tmp_path, monkeypatch
):
    card("Tesla V100-SXM2-16GB, 535.183.01, 7.0")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    cause = r"(?s)GPU 0 cannot be used.*driver 535.*pip install .*torch==.*cu126"
    with pytest.raises(LandraceError, match=cause):
        search_in_process(leaves, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@no_gpu
def test_a_card_is_not_left_idle_by_a_torch_without_cuda(card, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    card("")
    assert gpu_check.build_problem() == ""
    card("NVIDIA L4, 580.65.06, 8.9")
    with pytest.raises(LandraceError, match="(?s)has no CUDA.*cu130"):
        LocalPool(ExitStack(), Operation()).check_gpus()
    LocalPool(ExitStack(), Operation(gpus=0)).check_gpus()


def test_the_driver_measures_a_gpu_from_another_process(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert LocalPool(ExitStack(), Operation()).call(os.getpid) != os.getpid()


def on_faulty_hardware(notes, broken, task, context, heartbeat):
    device = os.environ["CUDA_VISIBLE_DEVICES"]
    with Path(notes, f"gpu{device}").open("a") as log:
        print(task.training, file=log)
    if device in broken:
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    if broken == "1":
        # Or this small search could end before the other worker has started twice.
        faults = Path(notes, "gpu1")
        wait_for(lambda: faults.exists() and len(faults.read_text().split()) > 1)
    if isinstance(task, TestTask) and not Path(notes, task.training).exists():
        Path(notes, task.training).touch()
        raise RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED")
    return worker.perform(task, replace(context, gpu=False), heartbeat)


@pytest.mark.slow
@pytest.mark.long
def test_a_faulty_gpu_is_set_aside_and_fails_no_candidate(leaves, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(LocalPool, "check_gpus", lambda pool: None)
    out, said = tmp_path / "run", []
    observer = type("Listener", (Observer,), {"say": said.append})()
    search = partial(search_in_process, leaves, out, budget="12epochs", family="resnet")
    with pytest.raises(LandraceError, match="No sound GPU is left.*ECC"):
        search(partial(on_faulty_hardware, tmp_path, "0"), gpus=1)
    state = search(partial(on_faulty_hardware, tmp_path, "1"), observer, workers=2)
    assert len((tmp_path / "gpu1").read_text().split()) == 2
    assert any(line.startswith("GPU 1 of") and "no more jobs" in line for line in said), said
    assert not any(training.failure for training in state.trainings.values())
    assert state.winner.test and (tmp_path / state.winner.id).exists()
