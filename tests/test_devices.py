"""The GPU path, as far as it can be shown without a GPU."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from ray import cloudpickle

from landrace.config import Operation
from landrace.core.errors import LandraceError
from landrace.core.recipe import Recipe
from landrace.core.specs import PddNetSpec, ResNetSpec
from landrace.core.store import Store
from landrace.data.augment import augment, draw
from landrace.data.cache import Rows, Split
from landrace.driver import worker
from landrace.driver.observer import Observer
from landrace.driver.orders import Order, Pulse, SharedFile, Workshop
from landrace.driver.pool import LocalPool
from landrace.models import build
from landrace.train import gpu_check
from landrace.train.checkpoint import Checkpoint
from landrace.train.faults import is_hardware_fault, is_out_of_memory
from landrace.train.feed import Feed
from landrace.train.loop import Trainer
from tests.conftest import search_in_process

cloudpickle.register_pickle_by_value(sys.modules[__name__])
SMALL = Recipe(ResNetSpec(depths=(1,) * 4, width=0.125), False, image_size=32, batch_size=8)
no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


@pytest.mark.parametrize(
    ("message", "memory", "hardware"),
    [
        ("CUDA out of memory. Tried to allocate 2.00 GiB", True, False),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True, False),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", True, False),
        ("GET was unable to find an engine to execute this computation", True, False),
        ("MPS backend out of memory (MPS allocated: 9 GB)", True, False),
        ("CUDA error: uncorrectable ECC error encountered", False, True),
        ("CUDA error: unspecified launch failure", False, True),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", False, True),
        ("CUDA error: device-side assert triggered", False, False),
    ],
)
def test_an_error_is_told_by_its_cause_even_when_wrapped(message, memory, hardware):
    wrapper = RuntimeError("operation failed due to a previous error during capture")
    wrapper.__context__ = RuntimeError(message)
    for error in (wrapper, wrapper.__context__):
        assert (is_out_of_memory(error), is_hardware_fault(error)) == (memory, hardware)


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


@pytest.mark.parametrize("network", [SMALL.network, PddNetSpec(width=0.125, batch_norm=True)])
def test_apples_gpu_meets_no_channels_last_tensor(network, monkeypatch):
    apples = build.memory_layout(torch.device("mps"))
    monkeypatch.setattr(build, "memory_layout", lambda device: apples)
    net, met = build.build(replace(SMALL, network=network), 3, device=torch.device("cpu")), []
    for module in net.net.modules():
        module.register_forward_pre_hook(lambda _, inputs: met.extend(inputs))
    net(augment(torch.zeros(4, 32, 32, 3, dtype=torch.uint8), draw(4, 0.5, torch.Generator())))
    assert met and all(tensor.is_contiguous() for tensor in [*met, *net.parameters()])


@pytest.fixture
def shop(tmp_path):
    rows, file = np.arange(24), tmp_path / "images.npy"
    np.save(file, np.random.default_rng(0).integers(256, size=(24, 32, 32, 3), dtype=np.uint8))
    splits = dict.fromkeys(("train", "validation"), Rows(rows, rows % 3, rows))
    images = {32: SharedFile(file, file.name, file.stat().st_size)}
    return Workshop(str(tmp_path), list("abc"), [splits], images, {}, False, 1)


def run_short_of_memory(shop, stop, fits):
    """The batch sizes that a job tries, if it runs out of memory until `fits(tried)`."""
    tried = []

    def watch(module, inputs):
        if isinstance(module, build.Classifier) and torch.is_grad_enabled():
            tried.append(len(inputs[0]))
            if not fits(tried):
                raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")

    with torch.nn.modules.module.register_module_forward_pre_hook(watch):
        outcome = worker.perform(Order("train", "c001", SMALL, stop), shop, Pulse())
    return tried, [epoch["micro_batches"] for epoch in outcome.history]


def test_the_whole_batch_is_tried_again_once_memory_is_freed(shop):
    assert run_short_of_memory(shop, 1, lambda tried: len(tried) > 1) == ([8] * 4, [1])


def test_micro_batches_are_recorded_and_kept_when_memory_comes_back(shop):
    assert run_short_of_memory(shop, 1, lambda tried: tried[-1] < 8) == ([8, 8] + [4] * 6, [2])
    assert run_short_of_memory(shop, 2, lambda tried: True) == ([4] * 6, [2, 2])


def test_a_recipes_micro_batches_are_followed(shop):
    order = Order("train", "c001", replace(SMALL, micro_batches=4), 1)
    assert worker.perform(order, shop, Pulse()).history[0]["micro_batches"] == 4


@no_gpu
def test_a_gpu_worker_never_trains_on_the_cpu(shop):
    with pytest.raises(RuntimeError, match="GPU cannot be used"):
        worker.perform(Order("train", "c001", SMALL, 1), replace(shop, gpu=True), Pulse())


def test_the_loss_scale_survives_a_pause(shop):
    feed = Feed(Split(shop.images[32].path, np.arange(24), np.arange(24) % 3), torch.device("cpu"))
    recipe = replace(SMALL, precision="float16")
    first, second = (Trainer(recipe, 3, feed, feed, None) for _ in range(2))
    first.run_epoch()
    first.step.scaler.update(512.0)
    checkpoint = Checkpoint(Store(shop.run), "c001")
    checkpoint.save(first.state(), first.history)
    checkpoint.wait()
    second.restore(*checkpoint.load())
    assert second.step.scaler.state_dict() == first.step.scaler.state_dict()


def on_faulty_hardware(notes, broken, order, shop, pulse):
    device = os.environ["CUDA_VISIBLE_DEVICES"]
    with Path(notes, f"gpu{device}").open("a") as log:
        print(order.id, file=log)
    if device in broken:
        raise RuntimeError("CUDA error: uncorrectable ECC error encountered")
    if order.kind == "test" and not Path(notes, order.id).exists():
        Path(notes, order.id).touch()
        raise RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED")
    return worker.perform(order, replace(shop, gpu=False), pulse)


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
