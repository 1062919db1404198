"""Exported and registered models give the answers that the search logged."""

import csv
import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import landrace
from landrace.deploy import onnx
from landrace.deploy.runtime import OnnxNetwork
from landrace.models.build import Classifier
from landrace.models.familiarity import Answering
from landrace.recipes.layers import Shape
from landrace.train.augment import to_float
from landrace.util.errors import LandraceError
from tests.support.commands import cli, cli_json


@pytest.fixture(scope="module")
def test_images(leaves):
    images = cli_json("audit", leaves)["images"]
    return {
        str(leaves / image["path"]): image["label"] for image in images if image["split"] == "test"
    }


def test_predict_and_evaluate_reproduce_the_logged_accuracy(
    searched, exported, leaves, test_images
):
    logged = landrace.open_run(searched[0]).state.winner.test
    answers = cli_json("predict", exported, *test_images)
    assert np.mean([a["label"] == test_images[a["path"]] for a in answers]) == logged.accuracy
    assert cli_json("evaluate", exported, leaves, "--split", "test")["macro_f1"] == logged.macro_f1
    whole = landrace.load_model(exported).evaluate(leaves)
    assert (whole["images"], whole["left_out"]["trained_on"], whole["validated_on"]) == (24, 56, 12)


def test_evaluate_matches_classes_by_name(exported, leaves, tmp_path):
    shutil.copytree(leaves / "synthetic rust", tmp_path / "synthetic rust")
    shutil.copytree(leaves / "synthetic blight", tmp_path / "aphids")
    found = landrace.load_model(exported).evaluate(tmp_path)
    assert [scores["images"] for scores in found["per_class"].values()] == [0, 0, 0, 6]
    assert found["unknown_classes"] == ["aphids"]


def test_one_bad_file_stops_nothing_and_names_stay_text(exported, test_images, tmp_path):
    shutil.copy(next(iter(test_images)), tmp_path / "=cmd[red].jpg")
    (tmp_path / "bad.jpg").write_text("no")
    printed = cli("predict", exported, ".", "--csv", cwd=tmp_path)
    assert [row[0] for row in csv.reader(io.StringIO(printed.stdout))] == ["path", "'=cmd[red].jpg"]
    assert "bad.jpg: not an image" in printed.stderr
    code = (
        "import sys, landrace; landrace.load_model(sys.argv[1]).predict('.'); print(*sys.modules)"
    )
    modules = subprocess.check_output(
        [sys.executable, "-c", code, exported], cwd=tmp_path, text=True
    ).split()
    assert "onnxruntime" in modules and not {"torch", "ray", "mlflow", "pydantic"} & set(modules)


def test_a_model_folder_holds_no_code(exported):
    assert {path.suffix for path in exported.iterdir()} == {
        ".yaml",
        ".safetensors",
        ".json",
        ".onnx",
        ".md",
    }
    facts = json.loads((exported / "model.json").read_text())["onnx"]
    full, int8 = facts["model.onnx"], facts["model.int8.onnx"]
    assert int8["bytes"] < full["bytes"] and int8["val_accuracy"] >= full["val_accuracy"]
    assert "3. synthetic rust" in (exported / "README.md").read_text()


def test_a_network_that_cannot_be_traced_is_exported_without_a_word(capfd):
    class Widening(torch.nn.Conv2d):
        """As VGG does on small images, it pools to a larger map."""

        forward_features = torch.nn.Conv2d.forward

        def forward_head(self, features):
            return torch.nn.functional.adaptive_avg_pool2d(features, 7).flatten(1)

    net = Classifier(Widening(3, 2, 16, 16))
    pixels = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    expected = net(to_float(torch.from_numpy(pixels))).softmax(1).detach().numpy()
    assert np.allclose(
        OnnxNetwork(onnx.to_onnx(Answering(net), Shape(32, 32)))(pixels)[0], expected, atol=1e-5
    )
    assert capfd.readouterr() == ("", "")


def test_export_does_not_write_over_other_files(searched, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert (
        "already holds other files" in cli("export", searched[0], "--to", tmp_path, code=2).stderr
    )


def test_export_fails_if_onnx_disagrees(searched, tmp_path, monkeypatch):
    real = onnx.to_onnx
    monkeypatch.setattr(
        onnx, "to_onnx", lambda model, size: real(Answering(model.net, 9 * model.temperature), size)
    )
    with pytest.raises(LandraceError, match="disagree"):
        landrace.open_run(searched[0]).export(tmp_path / "model")
    assert not (tmp_path / "model").exists()
