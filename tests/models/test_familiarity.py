"""Any network gives features to judge familiarity by, and the limit holds for new images."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import landrace
from landrace.models.familiarity import Familiarity, logits_and_features


@pytest.mark.parametrize("name", ["pddnet", "test_vit", "test_mambaout", "test_efficientnet"])
def test_features_come_from_several_depths_and_change_no_answer(name):
    net, images = landrace.build_model(name, 3, pretrained=False).eval(), torch.rand(2, 3, 224, 224)
    with torch.no_grad():
        logits, features = logits_and_features(net, images)
        assert torch.equal(logits, net(images))
    assert len(features) == 4 and all(own.ndim == 2 and own.shape[1] >= 16 for own in features)


@settings(max_examples=10)
@given(st.integers(0, 999), st.integers(30, 200), st.integers(1, 4))
def test_few_like_the_validation_images_are_unfamiliar_and_all_others_are(seed, leaves, shots):
    torch.manual_seed(seed)
    centre, other = torch.randn(2, 1, 40)

    def draw(around, count):
        return around + 0.3 * torch.randn(count, 40)

    # Shots of one leaf are nearly the same, which must not make the limit tight.
    seen = draw(centre, leaves).repeat(shots, 1) + 0.001 * torch.randn(leaves * shots, 40)
    familiar = Familiarity.fitted([seen], torch.arange(leaves).repeat(shots))
    assert familiar([draw(centre, 2000)]).float().mean() > 0.9
    assert not familiar([draw(other, 200)]).any()
