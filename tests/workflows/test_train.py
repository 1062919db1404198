"""`landrace train`."""

import json

import pytest
import torch
from torch.nn.utils import parameters_to_vector

import landrace
from landrace.config import load_recipe
from landrace.data.cache import Split
from landrace.data.loading import load_dataset
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions
from landrace.train.loader import BatchLoader
from landrace.train.loop import Trainer
from tests.support.commands import cli, cli_json

pytestmark = pytest.mark.slow


def test_the_exported_recipe_retrains_to_the_same_model(exported, leaves, tmp_path):
    again = cli_json("train", exported / "recipe.yaml", leaves, "--out", tmp_path / "again")
    assert again["validation"] == json.loads((exported / "model.json").read_text())["validation"]
    assert (tmp_path / "again/weights.safetensors").read_bytes() == (
        exported / "weights.safetensors"
    ).read_bytes()
    assert cli_json("status", tmp_path / "again")["candidates"][0]["mlflow_run_id"]


def test_one_model_spreads_over_two_workers_at_the_same_batch_size(leaves, tmp_path):
    """Without batch norm or noise, two workers must take the steps that one would."""
    (tmp_path / "r.yaml").write_text(
        "network: {family: pddnet, convolutions: [1, 1, 1, 1, 1], width: 0.125, dense_layers: 1}\n"
        "pretrained: false\nimage_size: 32\nepochs: 3\nbatch_size: 7\naugmentation: 0\n"
        "optimizer: sgd\nlearning_rate: 0.003\nprecision: float32\n"
    )
    cli("train", tmp_path / "r.yaml", leaves, "--out", tmp_path / "two", "--workers", 2)
    recipe, dataset = load_recipe(tmp_path / "r.yaml"), load_dataset(str(leaves), DataOptions())
    parts = (dataset.rows(split, dataset.classes) for split in ("train", "validation"))
    splits = (
        Split(dataset.cache([Shape(32, 32)])[Shape(32, 32)], part.rows, part.labels)
        for part in parts
    )
    loaders = (BatchLoader(split, torch.device("cpu")) for split in splits)
    alone = Trainer(recipe, 4, *loaders, None)
    start = parameters_to_vector(p.contiguous() for p in alone.net.parameters()).detach()
    for _ in range(3):
        alone.run_epoch()
    one, two = (
        parameters_to_vector(p.contiguous() for p in net.parameters())
        for net in (alone.net, landrace.load_model(tmp_path / "two").net)
    )
    assert (one - two).norm() < 0.02 * (one - start).norm()
