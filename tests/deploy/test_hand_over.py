"""A model in other hands: plain PyTorch, timm, a scale of grades, and pictures of anything."""

import base64
import csv
import io
import json
import re
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from sklearn.metrics import cohen_kappa_score

import landrace
from landrace.data.synthetic import CLASSES, draw_dataset
from tests.support.commands import cli, cli_json, example, flags
from tests.support.tiny import TINY

pytestmark = pytest.mark.slow

GRADES = dict(zip(CLASSES, ["健康", "轻", "中", "重"], strict=True))
RECIPE = f"""
network: {{family: resnet, depths: [1, 1, 2, 1], max_width: 128}}
image_size: 48
epochs: 1
batch_size: 16
data: {{label_column: severity, ordered: [{", ".join(GRADES.values())}], validation_fraction: 0.3}}
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It holds `models/beans`, under the name that the manual uses, and `leaf.jpg`."""
    folder = tmp_path_factory.mktemp("hand-over")
    draw_dataset(folder / "coffee", per_class=50, side=64)
    draw_dataset(folder / "new", per_class=25, side=64, seed=7)
    files = sorted(folder.glob("coffee/*/*.jpg"))
    rows = [f"{file.parent.name}/{file.name},{GRADES[file.parent.name]}" for file in files]
    (folder / "coffee/coffee.csv").write_text("\n".join(["file,severity", *rows]), "utf-8")
    (folder / "recipe.yaml").write_text(RECIPE, "utf-8")
    cli("train", "recipe.yaml", "coffee/coffee.csv", "--out", "models/beans", cwd=folder)
    shutil.copy(next(folder.glob("new/*/*.jpg")), folder / "leaf.jpg")
    (folder / "frames").mkdir()
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    for name, pixels in {"black": 0 * noise, "white": 0 * noise + 255, "noise": noise}.items():
        Image.fromarray(pixels).save(folder / f"frames/{name}.png")
    return folder


def test_a_picture_of_something_else_gets_no_diagnosis(folder):
    model = folder / "models/beans"
    assert (
        np.mean([a["familiar"] for a in landrace.load_model(model).predict(folder / "new")]) > 0.9
    )
    answers = cli_json("predict", model, folder / "frames")
    assert [a["familiar"] for a in answers] == [False] * 3 and answers[0][
        "label"
    ] in GRADES.values()
    shown = cli("predict", model, folder / "frames").stdout
    assert shown.count("unfamiliar") == 3 and not re.search("|".join(GRADES.values()), shown)
    rows = csv.DictReader(io.StringIO(cli("predict", model, folder / "frames", "--csv").stdout))
    assert {(row["label"], row["confidence"], row["label_2"]) for row in rows} == {
        ("unfamiliar", "", "")
    }


def test_without_its_onnx_file_it_answers_alike(folder, tmp_path):
    copy = shutil.copytree(folder / "models/beans", tmp_path / "model")
    (copy / "model.onnx").write_text("mine")
    pictures = [folder / "new", folder / "frames"]
    ours, theirs = (
        landrace.load_model(m).predict(pictures) for m in (copy, folder / "models/beans")
    )
    assert [(a["label"], a["familiar"]) for a in ours] == [
        (a["label"], a["familiar"]) for a in theirs
    ]


def test_the_pytorch_timm_and_onnx_lines_agree_with_predict(folder, monkeypatch):
    monkeypatch.chdir(folder)
    (expected,) = landrace.load_model("models/beans").predict("leaf.jpg")
    wanted = (expected["label"], pytest.approx(expected["confidence"], abs=1e-3))
    exec(example("models.md", "onnxruntime"), names := {})
    assert names["classify"]("leaf.jpg") == (*wanted, expected["familiar"])
    exec(example("models.md", 'weights="models/beans"'), names := {})
    assert (names["label"], float(names["odds"].max())) == wanted

    monkeypatch.chdir("models/beans")
    card = re.search(
        "```python\n(.*?)```", (folder / "models/beans/README.md").read_text("utf-8"), re.S
    )
    said = []
    exec(
        card[1].replace("leaf.jpg", "../../leaf.jpg"), {"print": lambda *words: said.append(words)}
    )
    assert said == [wanted]


def test_the_manuals_loop_trains_a_fresh_network(folder, tmp_path, monkeypatch):
    shutil.copytree(folder / "new", tmp_path / "beans")
    shutil.copytree(folder / "models/beans", tmp_path / "models/beans")
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    exec(example("models.md", "ImageFolder"), names := {})
    assert names["loss"].item() < 0.7


@pytest.mark.parametrize("recipe", ["pddnet", "resnet18"])
def test_any_recipe_builds(recipe):
    net = landrace.build_model(recipe, ["a", "b", "c"], pretrained=False)
    assert net(torch.rand(2, 3, 64, 64)).shape == (2, 3)
    assert all(parameter.requires_grad for parameter in net.parameters())


def test_the_files_say_what_is_predicted(folder):
    model = folder / "models/beans"
    assert (model / "README.md").read_text("utf-8").startswith("# Predicts severity in coffee")
    info = json.loads((model / "model.json").read_text())
    inside = onnxruntime.InferenceSession(model / "model.onnx").get_modelmeta().custom_metadata_map
    assert {name: json.loads(text) for name, text in inside.items()}.items() <= info.items()
    assert info["predicts"] == "severity" and {"classes", "preprocessing"} <= inside.keys()


def test_grades_are_scored_on_their_scale(folder):
    found = cli_json(
        "evaluate", folder / "models/beans", folder / "coffee/coffee.csv", "--split", "test"
    )
    grade = [list(GRADES.values()).index(name) for name in found["classes"]]
    pairs = [
        (grade[a], grade[b]) for (a, b), n in np.ndenumerate(found["confusion"]) for _ in range(n)
    ]
    true, predicted = np.array(pairs).T
    assert found["kappa"] == pytest.approx(cohen_kappa_score(true, predicted, weights="quadratic"))
    assert found["mean_error"] == pytest.approx(np.abs(true - predicted).mean())
    logged = json.loads((folder / "models/beans/model.json").read_text())["test"]
    assert (
        logged["kappa"] == found["kappa"] and found["answered"][0]["accuracy"] == found["accuracy"]
    )
    page = landrace.open_run(folder / "models/beans").report().read_text("utf-8")
    assert "Quadratic kappa" in page and "1 epochs" not in page
    drawn = re.findall(r'svg\+xml;base64,([^"]+)', page)
    assert any("健康</text>".encode() in base64.b64decode(figure) for figure in drawn)


def test_kappa_needs_to_know_the_order(leaves, tmp_path):
    refused = cli("search", leaves, "--out", tmp_path / "run", "--set", "score=kappa", code=2)
    assert "--set 'ordered=[synthetic" in refused.stderr and not (tmp_path / "run").exists()


def test_the_images_to_label_are_new_close_calls_and_a_few_strange_ones(folder, tmp_path):
    model = landrace.load_model(folder / "models/beans")
    shutil.copytree(folder / "new", tmp_path / "copies")
    places = [folder / "coffee", folder / "new", tmp_path / "copies", folder / "frames"]
    chosen = cli_json("predict", model.folder, *places, "--to-label", 8)
    assert [answer["reason"] for answer in chosen] == ["a close call"] * 6 + ["unfamiliar"] * 2
    assert len({answer["path"].split("/")[-1] for answer in chosen}) == 8
    assert not any("coffee" in answer["path"].split("/") for answer in chosen)
    usual = np.median([answer["confidence"] for answer in model.predict(folder / "new")])
    assert np.mean([answer["confidence"] for answer in chosen[:6]]) < usual


def test_a_search_goes_by_kappa_and_mlflow_shows_it(leaves, tmp_path):
    order = {"score": "kappa", "ordered": list(CLASSES), "family": "resnet"}
    words = [
        "--out",
        tmp_path / "run",
        "--budget",
        "14epochs",
        "--workers",
        1,
        *flags(TINY | order),
    ]
    printed = cli("search", leaves, *words)
    assert "test kappa" in printed.stdout and "MLflow is behind" not in printed.stderr
    winner = landrace.open_run(tmp_path / "run").state.winner
    assert winner.val_score == winner.history[-1].val_kappa and winner.test.mean_error is not None
