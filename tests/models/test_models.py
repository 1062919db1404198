from dataclasses import replace

import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors import safe_open
from torch.utils.flop_counter import FlopCounterMode

from landrace.models.build import build
from landrace.models.cost import cost_of
from landrace.models.pddnet import FlattenTSwish
from landrace.models.weights import find_weights
from landrace.recipes.families.pddnet import PddNetSpec, pool_count, pyramid_windows
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.layers import Shape
from landrace.recipes.presets import PAPERS, PRESETS
from landrace.recipes.recipe import Recipe
from landrace.util.errors import InputError
from tests.support.commands import cli, cli_json

widths = st.sampled_from([0.125, 0.375, 1.0])
specs = st.builds(
    ResNetSpec,
    block=st.sampled_from(["basic", "bottleneck"]),
    depths=st.tuples(*[st.integers(1, 3)] * 4),
    width=widths,
    max_width=st.sampled_from([64, 192, 512]),
) | st.builds(
    PddNetSpec,
    convolutions=st.tuples(*[st.integers(1, 3)] * 5),
    width=widths,
    dense_layers=st.integers(0, 3),
    pyramid=st.booleans(),
    batch_norm=st.booleans(),
)


def test_resnet197_is_the_papers():
    described = cli_json("describe", "resnet197", "--classes", 103)
    assert (described["parameters"], described["layers"]) == (71_764_135, 197)
    assert described["macs"] == pytest.approx(14.79e9, abs=0.005e9)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("resnet50", 23_719_079), ("resnet101", 42_711_207), ("resnet152", 58_354_855)],
)
def test_baselines_have_their_known_size(name, parameters):
    assert cost_of(PRESETS[name], 103).parameters == parameters


def test_every_preset_builds():
    assert all(cost_of(recipe, 5).macs > 1e8 for recipe in PRESETS.values())


def test_pddnet_is_the_papers():
    layers = list(PddNetSpec().layers(38, Shape(224, 224)))
    assert sum(layer.parameters for layer in layers if layer.stage <= 5) == 14_714_688
    assert cost_of(PAPERS["pddnet"], 38).parameters == pytest.approx(16.67e6, rel=0.01)
    assert pyramid_windows(224 >> pool_count(224)) == (4, 3, 2)
    x = torch.tensor([-3.0, 0.0, 2.0])
    assert torch.allclose(FlattenTSwish()(x), torch.where(x >= 0, x * x.sigmoid(), 0) - 0.2)


@given(st.integers(32, 1024))
def test_the_pyramid_has_three_scales_at_any_size(size):
    assert len(set(pyramid_windows(size >> pool_count(size)))) == 3


@settings(max_examples=15)
@given(specs, st.integers(32, 130))
def test_the_counted_cost_is_the_built_networks(spec, size):
    recipe = Recipe(spec, image_size=size)
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        net = build(recipe, 7).eval()
        assert net(torch.zeros(1, 3, size, size)).shape == (1, 7)
    assert cost_of(recipe, 7).parameters == sum(p.numel() for p in net.parameters())
    assert cost_of(recipe, 7).macs == counter.get_total_flops() // 2


@pytest.mark.parametrize("spec", [PAPERS["resnet197"].network, ResNetSpec(depths=(3, 4, 6, 3))])
@torch.no_grad()
def test_a_grafted_network_gives_its_sources_features(spec):
    weights = find_weights(spec.weights)
    source = timm.create_model(spec.weights, checkpoint_path=weights).eval()
    net, images = build(Recipe(spec), 3, weights).eval(), torch.rand(2, 3, 64, 64)
    expected = source.forward_features((images - net.mean) / net.std)
    assert expected.abs().max() > 0
    assert torch.equal(net.features(images), expected)


def test_a_narrow_pddnet_keeps_vggs_largest_filters():
    weights = find_weights("vgg16.tv_in1k")
    spec = PddNetSpec(convolutions=(1, 1, 1, 1, 1), width=0.25, batch_norm=True)
    kept = build(Recipe(spec), 3, weights).net.trunk[0][0][0].weight.flatten(1).norm(dim=1)
    with safe_open(weights, "pt") as source:
        norms = source.get_tensor("features.0.weight").flatten(1).norm(dim=1)
    assert torch.equal(kept.sort().values, norms.sort().values[-16:])


@settings(max_examples=6)
@given(specs)
def test_any_shape_takes_pretrained_weights(spec):
    torch.manual_seed(0)
    grafted = build(Recipe(spec, image_size=64), 3, find_weights(spec.weights))
    torch.manual_seed(0)
    fresh = build(Recipe(spec, image_size=64), 3)
    assert not torch.equal(next(grafted.parameters()), next(fresh.parameters()))
    assert grafted(torch.rand(2, 3, 64, 64)).isfinite().all()


def test_missing_weights_stop_the_search_and_say_what_to_do(leaves, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    message = cli("search", leaves, "--out", tmp_path / "run", code=2).stderr
    assert "LANDRACE_WEIGHTS" in message and "pretrained=false" in message
    assert not (tmp_path / "run").exists()


def test_supplied_weights_are_used_and_checked(tmp_path, monkeypatch):
    supplied = tmp_path / "resnet50.a1_in1k.safetensors"
    supplied.symlink_to(find_weights("resnet18.a1_in1k"))
    monkeypatch.setenv("LANDRACE_WEIGHTS", str(tmp_path))
    assert find_weights("resnet50.a1_in1k") == supplied
    with pytest.raises(InputError, match="does not hold resnet50"):
        build(replace(PAPERS["resnet197"], network=ResNetSpec(block="bottleneck")), 3, supplied)
