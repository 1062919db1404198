"""A worker's tasks, and what goes wrong on a GPU, as far as that can be shown without one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from landrace.data.cache import Rows, Split
from landrace.models import build
from landrace.recipes.families.pddnet import PddNetSpec
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.runs.checkpoints import file_name, load_latest
from landrace.runs.records import Checkpoint, Epoch, FailureKind
from landrace.train import worker
from landrace.train.augment import augment, draw
from landrace.train.checkpoint import CheckpointWriter
from landrace.train.faults import is_hardware_fault, is_out_of_memory
from landrace.train.loader import BatchLoader
from landrace.train.loop import Trainer
from landrace.train.shared_files import SharedFile
from landrace.train.tasks import Heartbeat, TrainTask, WorkerContext
from landrace.util.store import Store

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
def context(tmp_path):
    rows, file = np.arange(24), tmp_path / "images.npy"
    np.save(file, np.random.default_rng(0).integers(256, size=(24, 32, 32, 3), dtype=np.uint8))
    splits = dict.fromkeys(("train", "validation"), Rows(rows, rows % 3, rows))
    images = {Shape(32, 32): SharedFile(file, file.name, file.stat().st_size)}
    return WorkerContext(str(tmp_path), list("abc"), [splits], images, {}, False, 1)


def run_short_of_memory(context, stop, fits):
    """The batch sizes that a job tries, if it runs out of memory until `fits(tried)`."""
    tried = []

    def watch(module, inputs):
        if isinstance(module, build.Classifier) and torch.is_grad_enabled():
            tried.append(len(inputs[0]))
            if not fits(tried):
                raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")

    with torch.nn.modules.module.register_module_forward_pre_hook(watch):
        result = worker.perform(
            TrainTask(training="c001", recipe=SMALL, stop=stop), context, Heartbeat()
        )
    return tried, [epoch.micro_batches for epoch in result.history]


def test_the_whole_batch_is_tried_again_once_memory_is_freed(context):
    assert run_short_of_memory(context, 1, lambda tried: len(tried) > 1) == ([8] * 4, [1])


def test_micro_batches_are_recorded_and_kept_when_memory_comes_back(context):
    assert run_short_of_memory(context, 1, lambda tried: tried[-1] < 8) == ([8, 8] + [4] * 6, [2])
    assert run_short_of_memory(context, 2, lambda tried: True) == ([4] * 6, [2, 2])


def test_a_recipes_micro_batches_are_followed(context):
    task = TrainTask(training="c001", recipe=replace(SMALL, micro_batches=4), stop=1)
    assert worker.perform(task, context, Heartbeat()).history[0].micro_batches == 4


@no_gpu
def test_a_gpu_worker_never_trains_on_the_cpu(context):
    task = TrainTask(training="c001", recipe=SMALL, stop=1)
    result = worker.perform(task, replace(context, gpu=True), Heartbeat())
    assert result.failure.kind is FailureKind.HARDWARE and not result.history


def job(context, name, stop, **options):
    task = TrainTask(training=name, recipe=SMALL, stop=stop, **options)
    return [replace(e, seconds=0) for e in worker.perform(task, context, Heartbeat()).history]


def test_a_job_starts_from_any_checkpoint_and_changes_none(context):
    job(context, "c001", 1)
    first = Path(context.run, file_name(Checkpoint("c001", 1)))
    content, straight = first.read_bytes(), job(context, "c001", 3)
    assert first.read_bytes() == content and len(list(first.parent.iterdir())) == 2
    assert job(context, "c002", 3, start=Checkpoint("c001", 1), seconds=0) == straight[:1]
    assert job(context, "c002", 3, start=Checkpoint("c001", 1)) == straight


def test_no_epoch_starts_without_the_time_for_it(context):
    job(context, "c001", 1)
    assert len(job(context, "c001", 3, seconds=1e-6)) == 1


def test_the_loss_scale_survives_a_pause(context):
    loader = BatchLoader(
        Split(context.images[32, 32].path, np.arange(24), np.arange(24) % 3), torch.device("cpu")
    )
    recipe = replace(SMALL, precision="float16")
    first, second = (Trainer(recipe, 3, loader, loader, None) for _ in range(2))
    first.run_epoch()
    first.step.scaler.update(512.0)
    checkpoint = CheckpointWriter(Store(context.run), "c001")
    checkpoint.save(first.state(), first.history)
    checkpoint.wait()
    loaded = load_latest(Store(context.run), "c001", "pt")
    second.restore(loaded.tensors, loaded.history)
    assert second.step.scaler.state_dict() == first.step.scaler.state_dict()


def test_only_the_last_checkpoint_of_a_job_must_be_written(tmp_path):
    (tmp_path / "checkpoints").write_text("in the way")
    writer, history = CheckpointWriter(Store(tmp_path), "c001"), [Epoch(1, 1, 1, 1, 1, 1)]
    writer.save({"model/w": torch.ones(1)}, history, needed=False)
    writer.save({"model/w": torch.ones(1)}, history)
    with pytest.raises(OSError):
        writer.wait()
