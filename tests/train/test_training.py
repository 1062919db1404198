"""The training loop. Each test runs on the CPU, and on CUDA where there is one.

Those with "cuda" in their id also run on a bare GPU host, so they need no pretrained weights, and
this file imports no Ray, MLflow, pydantic or timm.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision import models

from landrace.data.cache import Split
from landrace.models.build import build
from landrace.recipes.families.pddnet import PddNetSpec
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.recipe import Recipe
from landrace.runs.checkpoints import load_latest, model_weights
from landrace.train.augment import augment, draw, to_float
from landrace.train.checkpoint import CheckpointWriter
from landrace.train.faults import DivergedError
from landrace.train.gpu_sharing import time_side_by_side
from landrace.train.loader import BatchLoader
from landrace.train.loop import Trainer
from landrace.train.losses import epoch_batches, image_losses
from landrace.train.optimizers import make_optimizer
from landrace.util.store import Store

SMALL = Recipe(
    ResNetSpec(depths=(1, 1, 1, 1), width=0.125),
    image_size=32,
    epochs=4,
    batch_size=8,
    loss="focal",
    weight_decay=0.01,
    precision="float32",
)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_cuda)])
def device(request):
    return torch.device(request.param, 0) if request.param == "cuda" else torch.device("cpu")


@pytest.fixture(scope="module")
def split(tmp_path_factory):
    """41 images, so that the last would be alone in a batch. The class is the brightest channel."""
    labels = np.array([0] * 25 + [1] * 10 + [2] * 6)
    pixels = np.random.default_rng(0).integers(0, 120, (41, 32, 32, 3), np.uint8)
    pixels[np.arange(41), :, :, labels] += 100
    file = tmp_path_factory.mktemp("cache") / "images.npy"
    np.save(file, pixels)
    return Split(file, np.arange(41), labels)


def trainer(recipe, split, device=torch.device("cpu"), **options):  # noqa: B008
    return Trainer(
        recipe, 3, BatchLoader(split, device), BatchLoader(split, device), None, **options
    )


def trained(made, epochs):
    for _ in range(epochs):
        made.run_epoch()
    return torch.cat([value.flatten().float() for value in model_weights(made.state()).values()])


@pytest.mark.parametrize("precision", ["auto", "float32"])
@pytest.mark.parametrize(
    "network", [SMALL.network, PddNetSpec(convolutions=(1,) * 5, width=0.125, batch_norm=True)]
)
def test_both_families_learn(split, device, network, precision):
    recipe = replace(SMALL, network=network, epochs=10, learning_rate=0.005, precision=precision)
    made = trainer(recipe, split, device)
    trained(made, 10)
    assert made.history[-1].val_macro_f1 > 0.9


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw", "rmsprop"])
def test_a_pause_changes_nothing(split, device, optimizer, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    recipe = replace(SMALL, optimizer=optimizer)
    first, checkpoint = trainer(recipe, split, device), CheckpointWriter(Store(tmp_path), "c001")
    trained(first, 2)
    checkpoint.save(first.state(), first.history)
    checkpoint.wait()
    second = trainer(recipe, split, device)
    loaded = load_latest(Store(tmp_path), "c001", "pt")
    second.restore(loaded.tensors, loaded.history)
    assert torch.equal(trained(second, 2), trained(trainer(recipe, split, device), 4))


@pytest.mark.parametrize(
    "change",
    [
        {"batch_size": 4},
        {"optimizer": "adam"},
        {"optimizer": "sgd"},
        {"optimizer": "rmsprop"},
        {"learning_rate": 0.002},
        {"weight_decay": 0.0},
        {"loss": "cross_entropy"},
        {"focal_exponent": 0.5},
        {"augmentation": 0.6},
        {"balance": "weights"},
        {"balance": "oversample"},
        {"frozen_stages": 2},
        {"seed": 1},
    ],
    ids=str,
)
def test_every_setting_changes_the_training(split, change):
    changed = trained(trainer(replace(SMALL, **change), split), 1)
    assert not torch.equal(changed, trained(trainer(SMALL, split), 1))


@pytest.mark.parametrize(
    ("shape", "kept"),
    [
        ({"depths": (2, 1, 1, 1), "max_width": 128}, {"bn1", "layer1", "layer2"}),
        ({"depths": (1, 1, 1, 1), "max_width": 128}, {"bn1", "layer1"}),
        ({"depths": (2, 1, 1, 1), "max_width": 64}, {"bn1", "layer1"}),
        ({"depths": (2, 1, 1, 1), "width": 0.25}, set()),
    ],
)
def test_frozen_stages_keep_their_statistics_where_those_still_hold(split, shape, kept):
    made = trainer(replace(SMALL, network=ResNetSpec(**shape), frozen_stages=3), split)
    made.run_epoch()
    means = {name: v for name, v in made.net.net.state_dict().items() if "running_mean" in name}
    assert {name.split(".")[0] for name, mean in means.items() if not mean.any()} == kept


def random_source(network, file):
    """Random values under the names and shapes of the network's pretrained weights."""
    with torch.device("meta"):
        source = models.resnet18() if isinstance(network, ResNetSpec) else models.vgg16()
    generator = torch.Generator().manual_seed(0)
    tensors = {
        name: torch.rand(value.shape, generator=generator)
        for name, value in source.state_dict().items()
        if not name.startswith("classifier.")
    }
    save_file(tensors, file)
    return file


@pytest.mark.parametrize("network", [ResNetSpec(width=0.5), PddNetSpec(width=0.25)])
def test_a_device_starts_from_the_same_pretrained_weights(device, network, tmp_path):
    recipe, weights = Recipe(network), random_source(network, tmp_path / "source.safetensors")
    first = next(build(recipe, 3, weights, device).parameters())
    assert first.device == device and first.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(first.cpu(), next(build(recipe, 3, weights).parameters()))


def test_micro_batches_add_up_to_the_whole_batch(split, device):
    plain = PddNetSpec(convolutions=(1,) * 5, width=0.125, dense_layers=1)
    recipe = replace(SMALL, network=plain, optimizer="sgd", augmentation=0, learning_rate=0.01)
    whole, parts = (trained(trainer(recipe, split, device, micro_batches=n), 1) for n in (1, 3))
    moved = (whole - trained(trainer(recipe, split, device), 0)).norm()
    assert (whole - parts).norm() < 0.03 * moved


def test_divergence_is_an_error(split, device):
    plain = PddNetSpec(convolutions=(1,) * 5, width=0.125)
    with pytest.raises(DivergedError):
        trained(
            trainer(
                replace(SMALL, network=plain, optimizer="sgd", learning_rate=100), split, device
            ),
            4,
        )


class HostTraffic(TorchDispatchMode):
    """Notes the operations that read a tensor's values on the host, or make one from there."""

    def __init__(self):
        super().__init__()
        self.operations = set()

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        reads = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        tags, name = set(operation.tags), operation.overloadpacket.__name__
        # Only a mask makes the shape of an indexing depend on values.
        plain = name == "index" and all(i is None or i.dtype == torch.int64 for i in arguments[1])
        if name == "lift_fresh" or (tags & reads and not plain):
            self.operations.add(name)
        return operation(*arguments, **(options or {}))


@pytest.mark.parametrize("network", [SMALL.network, PddNetSpec(width=0.125, batch_norm=True)])
def test_a_step_does_nothing_that_a_cuda_graph_cannot_replay(split, network):
    made = trainer(replace(SMALL, network=network, balance="weights"), split, micro_batches=2)
    made.run_epoch()
    (pixels,) = made.train.batches([torch.arange(8)])
    inputs = pixels, made.train.labels[:8], draw(8, 0.5, torch.Generator())
    with HostTraffic() as traffic:
        made.step(*inputs)
        assert not traffic.operations
        made.step.loss_sum.item()
        assert traffic.operations


@needs_cuda
@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "rmsprop"])
def test_a_cuda_graph_trains_as_eager_steps_do(split, optimizer, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    recipe, cuda = replace(SMALL, optimizer=optimizer), torch.device("cuda", 0)
    eager = trainer(recipe, split, cuda)
    eager.step.graphed = False
    assert torch.equal(trained(eager, 3), trained(trainer(recipe, split, cuda), 3))


def test_half_precision_trains_with_a_scaled_loss(split, device):
    recipe = replace(SMALL, precision="float16", epochs=10, learning_rate=0.005)
    made = trainer(recipe, split, device)
    trained(made, 10)
    assert made.history[-1].val_macro_f1 > 0.9


def test_streamed_and_resident_images_are_the_same(split, device):
    steps = torch.randperm(40).view(10, 4)
    for resident in (False, True):
        found = torch.stack(list(BatchLoader(split, device, resident).batches(steps))).cpu()
        assert np.array_equal(found, np.load(split.file)[steps])


def test_each_count_of_jobs_is_timed_side_by_side(device):
    seconds = time_side_by_side(replace(SMALL, epochs=1), 3, [40, 8], [1, 2], device.type == "cuda")
    assert list(seconds) == [1, 2] and min(seconds.values()) > 0


@given(st.integers(2, 300), st.integers(2, 64), st.sampled_from(["none", "oversample"]))
def test_no_batch_holds_a_single_image(images, batch_size, balance):
    recipe = replace(SMALL, batch_size=batch_size, balance=balance)
    order = epoch_batches(recipe, torch.arange(images) % 2, torch.Generator().manual_seed(0))
    assert order.shape[1] == min(images, batch_size) >= 2
    assert abs(order.numel() - images) <= batch_size / 2


def test_oversampling_evens_the_classes():
    labels = torch.tensor([0] * 1900 + [1] * 100)
    order = epoch_batches(
        replace(SMALL, balance="oversample"), labels, torch.Generator().manual_seed(0)
    )
    assert labels[order].float().mean() == pytest.approx(0.5, abs=0.05)


def test_focal_loss_follows_its_formula():
    logits, weights = torch.tensor([[0.8, 0.2]]).log(), torch.tensor([3.0, 1.0])
    loss = image_losses(SMALL, logits, torch.tensor([0]), weights)
    assert loss.item() == pytest.approx(-3 * 0.2**2 * np.log(0.8), rel=1e-4)


def test_each_image_gets_its_own_augmentation(device):
    pixels = torch.randint(256, (1, 16, 16, 3), dtype=torch.uint8).expand(8, -1, -1, -1).to(device)
    images = augment(pixels, draw(8, 0.5, torch.Generator().manual_seed(0)).to(device))
    assert len(images.flatten(1).unique(dim=0)) == 8
    assert 0 <= images.min() < images.max() <= 1
    plain = to_float(pixels)[0]
    flips = [plain, plain.flip(1), plain.flip(2), plain.flip(1, 2)]
    for image in augment(pixels, draw(8, 0.0, torch.Generator().manual_seed(0)).to(device)):
        assert any(torch.allclose(image, flipped, atol=1e-4) for flipped in flips)


@pytest.mark.parametrize("name", ["sgd", "adam", "adamw", "rmsprop"])
def test_only_weights_decay(device, name):
    net = torch.nn.Linear(3, 3).to(device)
    weight, bias = (parameter.detach().clone() for parameter in net.parameters())
    optimizer = make_optimizer(replace(SMALL, optimizer=name, weight_decay=0.5), net, device)
    (0 * net(torch.ones(3, device=device)).sum()).backward()
    optimizer.step()
    assert net.weight.norm() < weight.norm() and torch.equal(net.bias, bias)
