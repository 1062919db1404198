"""Training on the stored outputs of frozen stages."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from landrace.data.cache import Split
from landrace.models.cost import view_bytes
from landrace.recipes.families.pddnet import PddNetSpec
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.recipe import Recipe
from landrace.train.augment import to_float
from landrace.train.loader import BatchLoader
from landrace.train.loop import logits_of
from landrace.train.views import View, ViewsTrainer, random_crop
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError
from tests.train.test_training import trained

RESNET = Recipe(
    ResNetSpec(depths=(2, 2, 1, 1), max_width=128),
    frozen_stages=3,
    image_size=48,
    epochs=2,
    batch_size=6,
    augmentation=0,
    views=2,
    crop=0.7,
    precision="float32",
)
PDDNET = replace(
    RESNET,
    network=PddNetSpec(
        convolutions=(2, 1, 1, 1, 1), dense_layers=1, batch_norm=True, plain_stages=1
    ),
    frozen_stages=1,
    image_size=32,
)


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path))


@pytest.fixture
def images(tmp_path):
    def loader(side, name, seed):
        pixels = np.random.default_rng(seed).integers(0, 256, (12, side, side, 3), np.uint8)
        np.save(file := tmp_path / f"{name}-{side}.npy", pixels)
        return BatchLoader(Split(file, np.arange(12), np.arange(12) % 3), torch.device("cpu"))

    return lambda recipe: (
        loader(recipe.image_size, "train", 0),
        loader(recipe.image_size, "val", 1),
    )


def prepared(recipe, images):
    trainer = ViewsTrainer(recipe, 3, *images(recipe), None)
    trainer.prepare(fresh=True)
    return trainer


def stored_files():
    return sorted(cache_folder("features").glob("*/view-*.npy"))


@pytest.mark.parametrize("recipe", [RESNET, PDDNET])
def test_the_whole_network_answers_as_validation_on_views_said(recipe, images):
    trainer = prepared(recipe, images)
    trainer.run_epoch()
    whole = logits_of(trainer.net, trainer.validation, 4)
    assert np.abs(trainer.validation_logits - whole).max() < 0.02 * np.abs(whole).max()
    sizes = [np.load(file)[0].nbytes for file in stored_files()]
    assert len(sizes) == 3 and max(sizes) <= view_bytes(recipe, 3) <= 4 * min(sizes)


def test_each_view_is_the_frozen_stages_output_for_another_flip(images):
    trainer, seen = prepared(RESNET, images), set()
    (pixels,) = trainer.train.batches([torch.tensor([3])])
    flips = [pixels.flip(axes) for axes in ((), (1,), (2,), (1, 2))]
    frozen = torch.nn.Sequential(*trainer.net.frozen)
    wanted = [frozen(trainer.net.normalized(to_float(flip))).permute(0, 2, 3, 1) for flip in flips]
    for number in range(4):
        view = View(trainer.net, trainer.train, number, torch.float32, lambda: None)
        found = next(view.batches([torch.tensor([3])])).view(torch.bfloat16).float()
        (match,) = [n for n, own in enumerate(wanted) if torch.allclose(found, own, 0.01, 1e-4)]
        seen.add(match)
    assert len(seen) == 4


def test_candidates_share_the_files_only_if_their_frozen_stages_are_the_same(images, monkeypatch):
    first = prepared(RESNET, images)
    files = stored_files()
    deeper = replace(RESNET, network=replace(RESNET.network, depths=(2, 2, 2, 1)))
    other = ViewsTrainer(deeper, 3, *images(deeper), None)
    for own, theirs in zip(other.net.frozen, first.net.frozen, strict=True):
        own.load_state_dict(theirs.state_dict())
    with monkeypatch.context() as patch:
        patch.setattr(View, "_computed", None)
        other.prepare(fresh=True)
        other.run_epoch()
    assert stored_files() == files
    other.net.net.layer2[1].bn2.running_var += 1
    other.prepare(fresh=True)
    assert len(stored_files()) == 2 * len(files)


def test_neither_a_pause_nor_a_full_disk_changes_the_weights(images, monkeypatch, tmp_path):
    straight, paused = trained(prepared(RESNET, images), 2), prepared(RESNET, images)
    paused.run_epoch()
    resumed = ViewsTrainer(RESNET, 3, *images(RESNET), None)
    resumed.restore(paused.state(), paused.history)
    resumed.prepare(fresh=False)
    assert torch.equal(trained(resumed, 1), straight)

    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path / "other"))
    monkeypatch.setattr("landrace.train.stored.MAX_STORED_BYTES", 10)
    assert torch.allclose(trained(prepared(RESNET, images), 2), straight, atol=2e-3)
    assert not stored_files()


@given(st.integers(1, 30), st.integers(1, 30), st.floats(0.2, 1), st.integers(0, 99))
def test_a_crop_is_one_window_of_every_map(height, width, share, seed):
    maps = torch.arange(2 * height * width).view(2, height, width, 1)
    crop = random_crop(maps, share, torch.Generator().manual_seed(seed))[0]
    (top, left), (rows, columns) = divmod(int(crop[0, 0, 0]), width), crop.shape[1:3]
    assert torch.equal(crop, maps[:, top : top + rows, left : left + columns])
    assert rows <= 4 or abs(rows - share * height) <= 0.5
    assert rows >= min(4, height) and columns >= min(4, width)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"augmentation": 0.3}, "place of augmentation"),
        ({"frozen_stages": 0}, "frozen_stages above 0"),
        ({"network": ResNetSpec(depths=(1, 2, 1, 1))}, "holds for 2"),
        ({"network": PddNetSpec(batch_norm=True)}, "holds for 0"),
        ({"views": 0}, "crop must be 1"),
    ],
)
def test_views_are_refused_where_the_frozen_stages_would_not_be_constant(change, cause):
    with pytest.raises(InputError, match=cause):
        replace(RESNET, **change)
