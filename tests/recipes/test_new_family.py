"""A family is one module and one entry in the table."""

import os
import shutil

import pytest

from tests.support.commands import ROOT, cli, cli_json, flags
from tests.support.tiny import TINY

TOY = """
from dataclasses import dataclass

from torch import nn

from landrace.recipes.family import Family, NetworkSpec, starting_genome
from landrace.recipes.genes import Int


@dataclass(frozen=True)
class ToySpec(NetworkSpec):
    family: str = "toy"
    channels: int = 8
    label = property(lambda self: f"{self.channels} channels")
    weights = ""


class Toy(nn.Module):
    def __init__(self, channels, classes):
        super().__init__()
        self.conv, self.fc = nn.Conv2d(3, channels, 3), nn.Linear(channels, classes)

    def forward_features(self, x):
        return self.conv(x).relu()

    def forward_head(self, features):
        return self.fc(features.amax((2, 3)))


def build_network(spec, classes, shape, weights):
    return Toy(spec.channels, classes)


TOY = Family(
    name="toy",
    title="toy network",
    spec=ToySpec,
    builder=__name__,
    genes={"channels": Int(4, 32)},
    decode=lambda genome, pretrained: ToySpec(channels=genome["channels"]),
    encode=lambda spec: {"channels": spec.channels},
    starting_genomes=lambda name: [starting_genome({"channels": 16}, learning_rate=0.01)],
    has_stages=False,
)
"""


@pytest.mark.slow
@pytest.mark.long
def test_a_new_family_is_searched_and_exported(leaves, tmp_path):
    families = shutil.copytree(ROOT / "landrace", tmp_path / "landrace") / "recipes/families"
    (families / "toy.py").write_text(TOY)
    table = (
        (families / "__init__.py").read_text().replace("families import ", "families import toy, ")
    )
    (families / "__init__.py").write_text(table.replace("FAMILIES = [\n", "FAMILIES = [toy.TOY,\n"))
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}, "cwd": tmp_path}

    settings = flags(TINY | {"family": ["resnet", "toy"], "channels": [6, 16]})
    status = cli_json(
        "search", leaves, "--out", "run", "--budget", "20epochs", *settings, **options
    )
    assert set(status["champions"]) == {"resnet", "toy"}
    assert {c["genes"]["channels"] for c in status["candidates"] if c["family"] == "toy"} <= {6, 16}
    cli("export", "run", "--family", "toy", "--to", "model", **options)
    found = cli_json("evaluate", "model", leaves, "--split", "test", **options)
    assert found["accuracy"] == status["champions"]["toy"]["test"]["accuracy"]
