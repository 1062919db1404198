"""Exported and registered models give the answers that the search logged."""

import base64
import csv
import io
import json
import re
import shutil
import subprocess
import sys
import urllib.request

import mlflow
import numpy as np
import pandas
import pytest
import torch
from PIL import Image
from torch.nn.utils import parameters_to_vector

import landrace
from benchmarks.feeds import feed_of
from landrace.config import load_recipe
from landrace.core.errors import LandraceError
from landrace.core.recipe import DataOptions
from landrace.data.augment import to_float
from landrace.data.dataset import load_dataset
from landrace.models.build import Classifier
from landrace.report import onnx
from landrace.report.mirror import Mirror
from landrace.train.loop import Trainer
from tests.conftest import ROOT, cli, cli_json
from tests.test_faults import free_port, serving


@pytest.fixture(scope="module")
def test_images(leaves):
    images = cli_json("audit", leaves)["images"]
    return {
        str(leaves / image["path"]): image["label"] for image in images if image["split"] == "test"
    }


def example(page, marker, language="python"):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return next(block for block in blocks if marker in block)


def test_predict_and_evaluate_reproduce_the_logged_accuracy(
    searched, exported, leaves, test_images
):
    logged = landrace.open_run(searched[0]).state.winner.test
    answers = cli_json("predict", exported, *test_images)
    assert np.mean([a["label"] == test_images[a["path"]] for a in answers]) == logged["accuracy"]
    assert (
        cli_json("evaluate", exported, leaves, "--split", "test")["macro_f1"] == logged["macro_f1"]
    )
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
    assert "torch" in modules and not {"ray", "mlflow"} & set(modules)


def test_a_model_folder_holds_no_code(exported):
    assert {path.suffix for path in exported.iterdir()} == {
        ".yaml",
        ".safetensors",
        ".json",
        ".onnx",
        ".md",
    }
    facts = json.loads((exported / "model.json").read_text())["onnx"]
    assert facts["model.int8.onnx"]["bytes"] < 0.6 * facts["model.onnx"]["bytes"]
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
    assert np.allclose(onnx.run_onnx(onnx.to_onnx(net, 32), pixels), expected, atol=1e-5)
    assert capfd.readouterr() == ("", "")


def test_export_does_not_write_over_other_files(searched, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert (
        "already holds other files" in cli("export", searched[0], "--to", tmp_path, code=2).stderr
    )


def test_export_fails_if_onnx_disagrees(searched, tmp_path, monkeypatch):
    real = onnx.to_onnx
    monkeypatch.setattr(
        onnx, "to_onnx", lambda net, size, temperature: real(net, size, 9 * temperature)
    )
    with pytest.raises(LandraceError, match="disagree"):
        landrace.open_run(searched[0]).export(tmp_path / "model")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("family", ["resnet", "pddnet"])
def test_pytorch_onnx_and_mlflow_agree(searched, test_images, tmp_path, monkeypatch, family):
    run, folder = landrace.open_run(searched[0]), tmp_path / "models/beans"
    run.export(folder, family=family)
    answers = landrace.load_model(folder).predict(test_images)
    expected = [answer["label"] for answer in answers]

    monkeypatch.chdir(tmp_path)
    shutil.copy(next(iter(test_images)), "leaf.jpg")
    names = {}
    exec(example("models.md", "onnxruntime"), names)
    labels, confidences = zip(*map(names["classify"], test_images), strict=True)
    assert list(labels) == expected
    assert confidences == pytest.approx([answer["confidence"] for answer in answers], abs=1e-3)

    uri = run.status["tracking_uri"]
    name = f"models:/leaves-{run.state.head['data']['fingerprint'][:6]}-{family}@champion"
    files = [(tmp_path / path).read_bytes() for path in test_images]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    if family == "resnet":
        loaded = mlflow.pyfunc.load_model(name)
        assert list(loaded.predict(pandas.DataFrame({"image": files}))["label"]) == expected
        return
    port = free_port()
    command = [sys.executable, "-m", "mlflow", "models", "serve", "-m", name, "-p", str(port)]
    with serving([*command, "--env-manager", "local"], f"http://127.0.0.1:{port}/ping"):
        records = [{"image": base64.b64encode(file).decode()} for file in [*files, b"junk"]]
        body = json.dumps({"dataframe_records": records}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
        )
        with urllib.request.urlopen(request) as reply:
            *served, junk = json.load(reply)["predictions"]
        noise = np.random.default_rng(0).integers(256, size=(700, 700, 3), dtype=np.uint8)
        Image.fromarray(noise).save("leaf.jpg", quality=95)
        assert (tmp_path / "leaf.jpg").stat().st_size > 380_000
        line = example("models.md", "curl", "sh").replace("5001", str(port))
        (asked,) = json.loads(subprocess.check_output(["sh", "-c", line]))["predictions"]
    assert asked["label"] == landrace.load_model(folder).predict("leaf.jpg")[0]["label"]
    assert [answer["label"] for answer in served] == expected and "not an image" in junk["error"]


def test_the_alias_moves_only_to_a_higher_score_on_the_same_split(searched, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uri = f"sqlite:///{tmp_path}/team.db"

    def holder(name, score, fingerprint="same", seeds=5):
        state = landrace.open_run(searched[0]).state
        state.head["id"], state.head["data"]["fingerprint"] = name, fingerprint
        state.start["mlflow"]["model_name"] = "leaves"
        state.trainings = {state.winner.id: state.winner}
        state.rounds = [{name: next(iter(state.trainings))}]
        state.winner.history[-1]["val_macro_f1"] = score
        state.winner.repeats = [state.winner] * (seeds - 1)
        mirror = Mirror(state, uri)
        mirror.sync()
        return int(
            mirror.client.get_model_version_by_alias(
                f"leaves-{state.winner.family}", "champion"
            ).version
        )

    try:
        assert [
            holder("night", 0.8),
            holder("trial", 0.7),
            holder("other", 0.99, "else"),
            holder("lucky", 0.85, seeds=1),
            holder("best", 0.82),
        ] == [1, 1, 1, 1, 5]
    finally:
        mlflow.set_tracking_uri(None)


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
    feeds = (feed_of(dataset, split, 32, torch.device("cpu")) for split in ("train", "validation"))
    alone = Trainer(recipe, 4, *feeds, None)
    start = parameters_to_vector(p.contiguous() for p in alone.net.parameters()).detach()
    for _ in range(3):
        alone.run_epoch()
    one, two = (
        parameters_to_vector(p.contiguous() for p in net.parameters())
        for net in (alone.net, landrace.load_model(tmp_path / "two").net)
    )
    assert (one - two).norm() < 0.02 * (one - start).norm()


def test_the_studys_example_runs(capsys):
    names = {}
    exec(example("study.md", "study.ask"), names)
    assert names["study"].done and names["study"].best.score > -0.2
