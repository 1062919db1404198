"""Starting a network from an earlier model's weights."""

import pytest
import torch
from safetensors.torch import save_file

from landrace.models.build import build, build_model, tensor_shapes
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.families.pddnet import PddNetSpec
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.families.timm_model import TimmSpec
from landrace.recipes.portfolio import CONVNEXT_TINY, DINOV2_SMALL
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EarlierModel
from landrace.train.earlier import continue_from

SPECS = [
    ResNetSpec(block="basic", depths=(1, 1, 1, 1), width=0.125),
    PddNetSpec(width=0.125),
    BackboneSpec(DINOV2_SMALL, 2, 1, (2,)),
    BackboneSpec(CONVNEXT_TINY, 2, 1, (2,)),
    TimmSpec(name="mobilenetv3_small_050"),
]


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.label)
@pytest.mark.parametrize("in_an_ensemble", [False, True])
def test_known_classes_keep_their_logits_wherever_they_now_stand(spec, in_an_ensemble, tmp_path):
    recipe = Recipe(spec, image_size=64)
    whole = Recipe.ensemble_of([recipe, recipe]) if in_an_ensemble else recipe
    old, model = build_model(whole, 3).eval(), EarlierModel("m", ["b", "c", "gone"], whole)
    save_file({k: v.contiguous() for k, v in old.state_dict().items()}, tmp_path / "weights")
    new, images = build(recipe, 3).eval(), torch.rand(2, 3, 64, 64)
    continue_from(new, ["added", "b", "c"], list(model.networks)[-1], model, tmp_path / "weights")
    before = (old.members[1] if in_an_ensemble else old)(images)
    expected = torch.cat([before.mean(1, keepdim=True), before[:, :2]], 1)
    assert torch.allclose(new(images), expected, atol=1e-5)
    assert tensor_shapes(recipe, 3) == {k: v.shape for k, v in new.state_dict().items()}
