"""A real search with backbones, on images that are not square, and what it exports."""

import shutil
from unittest.mock import patch

import mlflow
import pytest
from PIL import Image

import landrace
from landrace.data.synthetic import draw_dataset
from landrace.runs.records import Role
from tests.support.commands import cli, cli_json, example

pytestmark = pytest.mark.slow
BACKBONES = ["mobilenetv3_large_100.ra_in1k", "resnet18.a1_in1k"]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide") / "leaves"
    draw_dataset(folder, per_class=30, side=48)
    for file in folder.rglob("*.jpg"):
        Image.open(file).resize((96, 48)).save(file)
    return folder


def search(data):
    settings = {"family": "backbone", "backbone": BACKBONES, "workers": 1, "threads": 1}
    # Any ensemble will do here, however little it gains on so few images.
    with (
        patch.multiple("landrace.planning.constants", CLEAR_LEAD=-99, WORST_MEMBER=1e99),
        patch(
            "landrace.scheduling.champions.grow_ensemble",
            lambda first, others, *_: [others[0], others[-1]],
        ),
    ):
        return landrace.run_search(data, data.parent / "run", "24epochs", **settings)


@pytest.fixture(scope="module")
def run(wide):
    return search(wide)


def test_other_test_images_change_no_choice(run, wide, tmp_path):
    for number, image in enumerate(cli_json("audit", wide)["images"]):
        target = tmp_path / "leaves" / image["split"] / image["path"]
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(wide / image["path"], target)
        if image["split"] == "test":
            Image.new("RGB", (64, 64), (number, 0, 0)).save(target, "PNG")
    other = search(tmp_path / "leaves").state

    def choices(state):
        trained = [(c.genes, c.recipe.epochs, c.history[-1].val_loss) for c in state.candidates]
        return trained, state.winner.id, state.best_single.id

    assert choices(other) == choices(run.state)
    assert other.winner.test.accuracy < run.state.winner.test.accuracy


def test_probes_fine_tunes_and_an_ensemble_are_candidates_in_mlflow(run):
    status = run.status
    assert {c["origin"] for c in status["candidates"]} >= {"screening", "fine-tuning", "ensemble"}
    assert all(candidate["mlflow_run_id"] for candidate in status["candidates"])
    assert status["winner"] == status["champions"]["ensemble"]["candidate"]
    assert status["champions"]["backbone"]["test"]["accuracy"] > 0.6
    client = mlflow.MlflowClient(*[status["tracking_uri"]] * 2)
    assert {model.name.split("-")[-1] for model in client.search_registered_models()} == {
        "backbone",
        "ensemble",
        run.state.head.data.name,
    }
    printed = cli("status", run.state.store).stdout
    assert "export --single" in printed and "ms an image" in printed


def test_an_ensemble_exports_as_one_model_that_scores_as_it_was_tested(
    run, wide, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    info = run.export("models/beans")
    assert (info["preprocessing"]["width"], info["preprocessing"]["height"]) == (96, 48)
    assert info["onnx"]["model.onnx"]["largest_difference"] < 1e-3
    model = landrace.load_model("models/beans")
    assert model.evaluate(wide, "test")["accuracy"] == info["test"]["accuracy"]
    shutil.copy(next(wide.rglob("*.jpg")), "leaf.jpg")
    exec(example("models.md", "onnxruntime"), names := {})
    (answer,) = model.predict("leaf.jpg")
    assert names["classify"]("leaf.jpg") == (
        answer["label"],
        pytest.approx(answer["confidence"], abs=1e-3),
        answer["familiar"],
    )
    assert (
        run.export("single", single=True)["candidate"]
        == run.status["best_single"]
        != info["candidate"]
    )


@pytest.mark.long
def test_training_an_ensembles_recipe_gives_its_members_and_its_scores_again(
    run, wide, tmp_path, monkeypatch
):
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path))
    members = [run.state.trainings[name] for name in run.state.winner.parents]
    first = run.export(tmp_path / "first")
    again = cli_json("train", tmp_path / "first/recipe.yaml", wide, "--out", tmp_path / "again")
    assert (again["validation"], again["test"]) == (first["validation"], first["test"])
    retrained = landrace.open_run(tmp_path / "again").state.with_role(Role.MEMBER)
    assert [m.history[-1].val_loss for m in retrained] == [m.history[-1].val_loss for m in members]
