"""Learning from a teacher's patch features."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from landrace.data.cache import Rows, Split
from landrace.models.build import build
from landrace.models.weights import find_weights
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.families.timm_model import TimmSpec
from landrace.recipes.layers import Shape
from landrace.recipes.portfolio import DINOV2_SMALL, MOBILENET_V3
from landrace.runs.checkpoints import load_latest
from landrace.train import teacher
from landrace.train.augment import warped
from landrace.train.loader import BatchLoader
from landrace.train.shared_files import SharedFile
from landrace.train.tasks import Heartbeat, TrainTask, WorkerContext
from landrace.train.views import ViewsTrainer
from landrace.train.worker import perform
from landrace.util.errors import InputError
from landrace.util.store import Store
from landrace.workflows.inputs import Needs, fetch_weights
from tests.train.test_views import RESNET

TAUGHT = replace(RESNET, teacher_weight=5, image_size=64, epochs=3)
ON_PIXELS = replace(TAUGHT.unfrozen, frozen_stages=3, augmentation=0.5)
MOBILE = replace(TAUGHT.unfrozen, network=BackboneSpec(MOBILENET_V3, 9, 2, (6, 9)))
ROWS = np.arange(12)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    """Each image is noise in its left half, and plain in its right."""
    pixels = np.random.default_rng(0).integers(0, 256, (12, 64, 64, 3), np.uint8)
    pixels[:, :, 32:] = 90
    np.save(path := tmp_path_factory.mktemp("cache") / "images.npy", pixels)
    return path


def loader(file):
    return BatchLoader(Split(file, ROWS, ROWS % 3), torch.device("cpu"))


def test_targets_keep_the_places_of_the_image_and_are_computed_once(file, monkeypatch):
    arguments = TAUGHT, find_weights(DINOV2_SMALL), loader(file), lambda: None
    (stored,) = teacher.teacher_targets(*arguments).batches([torch.arange(12)])
    maps = stored.view(torch.bfloat16).float()
    assert maps.shape == (12, 3, 3, teacher.COMPONENTS)
    assert maps.square().mean() == pytest.approx(1, abs=0.05)
    across, down = (maps[:, :, 0] - maps[:, :, 2]).norm(), (maps[:, 0] - maps[:, 2]).norm()
    assert across > 1.5 * down
    monkeypatch.setattr(teacher, "build", None)
    assert torch.equal(
        next(teacher.teacher_targets(*arguments).batches([torch.arange(12)])), stored
    )


@settings(max_examples=10)
@given(st.integers(0, 99))
def test_a_steps_warp_takes_the_targets_to_its_view_and_crop(file, seed):
    class Flipped:
        """Stands for frozen stages that only flip."""

        def __init__(self, axes):
            self.axes = axes

        def batches(self, steps):
            return (maps.flip(self.axes) for _ in steps)

    maps = torch.rand(2, 8, 12, 1, generator=(generator := torch.Generator().manual_seed(seed)))
    trainer = ViewsTrainer(replace(RESNET, crop=0.5), 3, loader(file), loader(file), None)
    trainer._views = [Flipped(axes) for axes in ((), (2,), (1,), (1, 2))]
    for crop, draws in trainer._batches(torch.zeros(8, 2).long(), None, generator):
        # The warp fills the whole map, so the crop is enlarged to match. Edges differ.
        wanted = torch.nn.functional.interpolate(crop.permute(0, 3, 1, 2), (8, 12), mode="bilinear")
        found = warped(maps.permute(0, 3, 1, 2), draws)
        assert torch.allclose(found[..., 1:-1, 1:-1], wanted[..., 1:-1, 1:-1], atol=1e-5)


@pytest.mark.parametrize("recipe", [TAUGHT, ON_PIXELS, MOBILE])
def test_a_student_resumes_exactly_and_its_model_holds_nothing_of_the_teacher(
    recipe, file, tmp_path
):
    splits = dict.fromkeys(("train", "validation"), Rows(ROWS, ROWS % 3, ROWS))
    images = {Shape(64, 64): SharedFile(file, file.name, file.stat().st_size)}
    weights = fetch_weights(Needs.of([recipe]).weights)
    context = WorkerContext(str(tmp_path), list("abc"), [splits], images, weights, False, 1)

    def trained(name, recipe, *stops):
        for stop in stops:
            result = perform(
                TrainTask(training=name, recipe=recipe, stop=stop), context, Heartbeat()
            )
            assert not result.failure
        return load_latest(Store(tmp_path), name, "pt").tensors

    straight, paused = trained("a", recipe, 3), trained("b", recipe, 1, 3)
    alone = trained("c", replace(recipe, teacher_weight=0), 3)
    assert all(torch.equal(straight[name], paused[name]) for name in straight)
    assert straight.keys() == {f"model/{name}" for name in build(recipe, 3).state_dict()}
    assert not all(torch.equal(straight[name], alone[name]) for name in straight)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"teacher": MOBILENET_V3}, "must be a DINOv2"),
        ({"teacher": "hf-hub:someone/model"}, "not the name"),
        ({"network": TimmSpec("resnet18")}, "teacher_weight must be 0"),
    ],
)
def test_a_teacher_that_cannot_work_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        replace(MOBILE, **change)
