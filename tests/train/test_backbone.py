"""Probes, cached features and fine-tunes."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from landrace.data.cache import Split
from landrace.metrics.selection import image_log_losses
from landrace.models.build import build
from landrace.models.cost import cost_of
from landrace.models.weights import find_weights
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.layers import image_shape
from landrace.recipes.portfolio import CONVNEXT_TINY, DINOV2_SMALL, MOBILENET_V3
from landrace.recipes.recipe import Recipe
from landrace.train import features, head
from landrace.train.backbone import BackboneTrainer
from landrace.train.loader import BatchLoader
from landrace.train.loop import logits_of
from landrace.train.testing import settle_close_calls

SPEC = BackboneSpec(MOBILENET_V3, 12, 3, (6, 10, 12))
DROPPING = BackboneSpec(DINOV2_SMALL, 9, 2, (6, 9), patch_dropout=0.5)
RECIPE = Recipe(
    SPEC,
    image_size=32,
    epochs=2,
    batch_size=8,
    augmentation=0,
    precision="float32",
    learning_rate=1e-4,
)


@settings(max_examples=25)
@given(st.integers(0, 99), st.sampled_from([6, 60]), st.sampled_from([1, 3, 10]))
def test_a_heads_cross_validation_is_that_of_fitting_again(seed, width, group_size):
    rng, labels = np.random.default_rng(seed), np.arange(30) % 3
    x = rng.normal(size=(30, width)) + np.eye(width)[labels]
    groups, targets, x = (
        np.arange(30) // group_size,
        np.eye(3)[labels],
        (x - x.mean(0)) / x.std(0, ddof=1),
    )
    held_out = np.empty((30, 3))
    for group in np.unique(groups):
        own = groups == group
        held_out[own] = Ridge(0.3 * width).fit(x[~own], targets[~own]).predict(x[own])
    with patch.object(head, "_PENALTIES", [0.3]):
        fitted = head.fit_head(torch.tensor(x).float(), torch.tensor(labels), groups, 3)
    expected = image_log_losses(labels, 10 * held_out).mean()
    assert fitted.cv_loss == pytest.approx(expected, rel=1e-3)
    answers = x @ fitted.weight.numpy().T + fitted.bias.numpy()
    assert (answers.argmax(1) == Ridge(0.3 * width).fit(x, targets).predict(x).argmax(1)).all()


def test_a_head_on_many_images_with_nearly_redundant_features_is_the_ridge_fit():
    rng, labels = np.random.default_rng(0), np.arange(3000) % 3
    causes = rng.normal(size=(3000, 4)) + np.eye(4)[labels]
    x = causes @ rng.normal(size=(4, 300)) + 1e-3 * rng.normal(size=(3000, 300))
    x = (x - x.mean(0)) / x.std(0, ddof=1)
    fitted = head.fit_head(torch.tensor(x).float(), torch.tensor(labels), np.arange(3000), 3, 0.03)
    expected = Ridge(0.03 * 300).fit(x, np.eye(3)[labels]).predict(x)
    answers = x @ fitted.weight.numpy().T + fitted.bias.numpy()
    assert np.abs(answers / 10 - expected).max() < 0.01


def test_a_head_that_only_knows_each_burst_by_sight_loses_its_accuracy_without_it():
    rng, bursts = np.random.default_rng(0), np.arange(200) // 5
    x = rng.normal(size=(40, 80))[bursts] + 0.1 * rng.normal(size=(200, 80))
    labels, alone = torch.tensor(bursts % 2), np.arange(200)
    fitted = head.fit_head(torch.tensor(x).float(), labels, alone, 2, bursts=bursts)
    assert fitted.cv_accuracy == 1 and fitted.burst_drop == pytest.approx(0.5, abs=0.2)


@pytest.fixture
def loader(tmp_path):
    labels = np.arange(24) % 3
    pixels = np.random.default_rng(0).integers(0, 120, (24, 32, 32, 3), np.uint8)
    pixels[np.arange(24), :, :, labels] += 100
    np.save(tmp_path / "images.npy", pixels)
    return BatchLoader(Split(tmp_path / "images.npy", np.arange(24), labels), torch.device("cpu"))


def prepared(recipe, loader):
    trainer = BackboneTrainer(recipe, 3, loader, loader, find_weights(recipe.network.model))
    trainer.prepare(fresh=True)
    return trainer


@pytest.mark.parametrize(
    "spec",
    [SPEC, BackboneSpec(DINOV2_SMALL, 8, 1, (4, 8)), BackboneSpec(CONVNEXT_TINY, 7, 1, (3, 7))],
)
def test_cached_outputs_give_the_answers_that_the_images_give(loader, spec):
    trainer = prepared(replace(RECIPE, network=spec), loader)
    assert trainer.train is not loader
    trainer.run_epoch()
    from_images = logits_of(trainer.net, loader, 8)
    assert np.abs(trainer.validation_logits - from_images).max() < 0.02 * np.ptp(from_images)
    counted = sum(parameter.numel() for parameter in trainer.net.parameters())
    assert cost_of(trainer.recipe, 3).parameters == counted


def test_frozen_blocks_run_once_for_all_candidates(loader, monkeypatch):
    probe = prepared(replace(RECIPE, network=replace(SPEC, trained_blocks=0), epochs=1), loader)
    assert probe.run_epoch().cv_accuracy > 0.9
    monkeypatch.setattr(features.FeatureCache, "_run", None)
    prepared(RECIPE, loader).run_epoch()


def test_only_the_last_blocks_train_and_the_earlier_of_them_more_slowly(loader):
    trainer = prepared(replace(RECIPE, layer_decay=0.1, augmentation=0.3), loader)
    blocks = trainer.net.net.blocks
    before = [next(block.parameters()).detach().clone() for block in blocks]
    trainer.run_epoch()
    moved = [
        (next(b.parameters()) - old).abs().max().item()
        for b, old in zip(blocks, before, strict=True)
    ]
    assert not any(moved[:9]) and 0 < 5 * moved[9] < moved[10] < moved[11] / 5


def test_patches_are_dropped_only_in_training_and_only_from_late_blocks(loader):
    net = prepared(replace(RECIPE, network=DROPPING), loader).net.net

    def tokens():
        return [output.shape[1] for _, output in net.outputs(torch.rand(2, 3, 32, 32))]

    assert tokens() == [5] * 7 + [3] * 2
    with torch.no_grad():
        assert tokens() == [5] * 9
    net.eval()
    assert tokens() == [5] * 9


def test_attention_in_bfloat16_agrees_with_the_fused_kernel(loader):
    net = prepared(replace(RECIPE, network=DROPPING), loader).net
    exact, rough = (logits_of(net, loader, 8, dtype) for dtype in (torch.float32, torch.bfloat16))
    assert not net.net.blocks[1].attn.fused_attn
    assert np.abs(exact - rough).max() < 0.05 * np.ptp(exact)


@pytest.mark.parametrize("spec", [SPEC, DROPPING])
def test_a_pause_changes_nothing_in_a_fine_tune(loader, spec):
    first = prepared(recipe := replace(RECIPE, network=spec), loader)
    first.run_epoch()
    second = BackboneTrainer(recipe, 3, loader, loader, None)
    second.restore(first.state(), first.history)
    second.prepare(fresh=False)
    assert second.run_epoch().val_loss == first.run_epoch().val_loss


def test_outputs_that_are_too_large_to_keep_are_computed_each_time(loader, monkeypatch):
    monkeypatch.setattr("landrace.train.stored.MAX_STORED_BYTES", 10)
    trainer = prepared(RECIPE, loader)
    assert trainer.train is loader and trainer.run_epoch().val_accuracy > 0.9


@given(st.integers(0, 999), st.sampled_from([0.001, 0.05]))
def test_close_calls_are_settled_in_full_precision(seed, rounding):
    rng, asked = np.random.default_rng(seed), []
    exact = 4 * rng.normal(size=(400, 5))
    rough = exact + rng.uniform(-rounding, rounding, exact.shape)
    settled = settle_close_calls(rough, lambda rows: asked.extend(rows) or exact[rows])
    assert (settled.argmax(1) == exact.argmax(1)).all() and len(asked) < 80


@given(st.integers(32, 512), st.floats(0.25, 4))
def test_a_shape_follows_the_aspect_ratio_at_about_the_same_area(size, ratio):
    shape = image_shape(size, ratio)
    assert min(shape) >= 32 and 0.6 < shape.area / size**2 < 1.5
    assert shape.width >= shape.height if ratio > 1 else shape.width <= shape.height


def test_a_mobile_networks_gradients_in_bfloat16_are_close_to_those_in_float32():
    torch.manual_seed(0)
    whole = replace(RECIPE, network=BackboneSpec(MOBILENET_V3, 6, 6, (6,)))
    net, images, gradients = (
        build(whole, 3, find_weights(MOBILENET_V3)),
        torch.rand(4, 3, 32, 32),
        [],
    )
    for mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, mixed):
            loss = net(images)[:, 0].float().sum()
        gradients.append(torch.autograd.grad(loss, net.net.blocks[3].conv_dw.weight)[0].flatten())
    assert torch.cosine_similarity(*gradients, dim=0) > 0.9
