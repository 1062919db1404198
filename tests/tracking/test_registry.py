"""Registered models."""

import base64
import json
import shutil
import subprocess
import sys
import urllib.request
from dataclasses import replace
from types import SimpleNamespace

import mlflow
import numpy as np
import pandas
import pytest
from PIL import Image

import landrace
from landrace.runs.earlier import Comparison
from landrace.runs.events import MirrorSettings
from landrace.tracking import registry
from landrace.tracking.mirror import mirror_of
from tests.support.commands import cli_json, example
from tests.support.servers import free_port, serving


@pytest.fixture(scope="module")
def test_images(leaves):
    images = cli_json("audit", leaves)["images"]
    return {
        str(leaves / image["path"]): image["label"] for image in images if image["split"] == "test"
    }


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
    labels, confidences, _ = zip(*map(names["classify"], test_images), strict=True)
    assert list(labels) == expected
    assert confidences == pytest.approx([answer["confidence"] for answer in answers], abs=1e-3)

    uri = run.status["tracking_uri"]
    name = f"models:/leaves-{run.state.head.data.fingerprint[:6]}-{family}@champion"
    files = [(tmp_path / path).read_bytes() for path in test_images]
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    if family == "resnet":
        served = mlflow.pyfunc.load_model(name).predict(pandas.DataFrame({"image": files}))
        assert list(served["label"]) == expected and len(served["top"][0]) == 3
        assert list(served["familiar"]) == [answer["familiar"] for answer in answers]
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
        state.head.id, state.head.data = name, replace(state.head.data, fingerprint=fingerprint)
        state.start.mlflow = MirrorSettings(model_name="leaves")
        winner = state.winner
        state.trainings, state.rounds = {winner.id: winner}, [{name: winner.id}]
        winner.history[-1] = replace(winner.history[-1], val_macro_f1=score)
        winner.repeats = [winner] * (seeds - 1)
        mirror = mirror_of(state, uri)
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


def test_the_winner_has_one_name_its_scores_and_no_need_of_torch(searched, test_images):
    state = (run := landrace.open_run(searched[0])).state
    client = mlflow.MlflowClient(uri := run.status["tracking_uri"], uri)
    version = client.get_model_version_by_alias("leaves", "winner")
    logged = client.get_run(version.run_id)
    assert logged.info.run_name.startswith(f"Winner: {state.winner.id} {state.winner.family}")
    assert logged.inputs.dataset_inputs[0].dataset.digest == state.head.data.fingerprint
    files = {file.path for file in client.list_artifacts(version.run_id)}
    assert {"confusion_matrix.svg", "per_class.json", "test_predictions.json"} <= files
    models = {
        model.name: model for model in client.search_logged_models([logged.info.experiment_id])
    }
    scores = {
        m.key: m.value for m in models[f"winner-{state.winner.id}-{state.winner.family}"].metrics
    }
    assert len(models) == 2 and scores["test_accuracy"] == state.winner.test.accuracy
    code = (
        "import sys; sys.modules['torch'] = sys.modules['timm'] = None; import mlflow, pandas\n"
        "images = pandas.DataFrame({'image': [open(sys.argv[2], 'rb').read()]})\n"
        "mlflow.set_tracking_uri(sys.argv[1])\n"
        "print(mlflow.pyfunc.load_model('models:/leaves@winner').predict(images)['label'][0])"
    )
    command = [sys.executable, "-P", "-c", code, uri, next(iter(test_images))]
    assert subprocess.check_output(command, text=True).strip() in state.classes


@pytest.mark.parametrize(
    ("holder", "accuracy", "lost", "objection"),
    [
        ("m1", 0.9, [], ""),
        ("m1", 0.8, [], "no better"),
        ("m1", 0.9, ["gone"], "lacks some"),
        ("m2", 0.9, [], "not compared"),
    ],
)
def test_with_new_data_the_winner_must_beat_the_holder_on_unseen_images(
    monkeypatch, holder, accuracy, lost, objection
):
    earlier = SimpleNamespace(name="m1", classes=["a", *lost])
    state = SimpleNamespace(head=SimpleNamespace(earlier=earlier), classes=["a", "b"])
    monkeypatch.setattr(
        registry, "compared_with_earlier", lambda *_: Comparison(50, 0.8, accuracy, 1)
    )
    said = registry._on_unseen_images(state, None, {"weights": holder})
    assert objection in said and bool(said) == bool(objection)


def test_what_people_type_in_mlflow_stays(searched, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    state, uri = landrace.open_run(searched[0]).state, f"sqlite:///{tmp_path}/team.db"
    state.rounds, state.latest_choice = [], None
    try:
        ids = (mirror := mirror_of(state, uri)).sync()
        mirror.client.set_tag(ids["parent"], "mlflow.note.content", "mine")
        mirror.client.update_run(ids["runs"]["c001"], name="my favourite")
        state.journal.length += 1
        state.earlier_tested = True
        mirror_of(state, uri).sync()
        assert mirror.client.get_run(ids["parent"]).data.tags["mlflow.note.content"] == "mine"
        assert mirror.client.get_run(ids["runs"]["c001"]).info.run_name == "my favourite"
    finally:
        mlflow.set_tracking_uri(None)
