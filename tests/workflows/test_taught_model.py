"""A model that trained on views with a teacher, from the command to its card."""

import pytest
from safetensors.numpy import load_file

import landrace
from tests.support.commands import cli

pytestmark = pytest.mark.slow
RECIPE = """
network:
  {family: pddnet, convolutions: [2, 1, 1, 1, 1], batch_norm: true, plain_stages: 1}
frozen_stages: 1
image_size: 32
epochs: 2
batch_size: 8
augmentation: 0
views: 2
crop: 0.6
teacher_weight: 5
threads: 1
"""


@pytest.mark.long
def test_it_exports_names_its_teacher_and_retrains_to_the_same_weights(leaves, tmp_path):
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    first, second = tmp_path / "first", tmp_path / "second"
    cli("train", tmp_path / "recipe.yaml", leaves, "--out", first)
    card = (first / "README.md").read_text()
    assert "teacher timm/vit" in card and "apache" in card
    info = landrace.open_run(f"{first}-run").state.candidates[0].test
    assert landrace.load_model(first).evaluate(leaves, split="test")["accuracy"] == info.accuracy

    cli("train", first / "recipe.yaml", leaves, "--out", second)
    weights, again = (load_file(folder / "weights.safetensors") for folder in (first, second))
    assert all((weights[name] == again[name]).all() for name in weights)
