"""`train --from` and `search --from` a model folder, with new photographs and a new class."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image, ImageOps

import landrace
from landrace.data.synthetic import draw_dataset
from landrace.runs.manifest import Manifest
from landrace.runs.records import Origin
from tests.support.commands import cli, cli_json, flags
from tests.support.tiny import TINY

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def more_leaves(leaves, tmp_path_factory):
    """The earlier photographs, as many new ones, and a class that sorts first."""
    folder = tmp_path_factory.mktemp("more") / "leaves"
    draw_dataset(folder, per_class=14, side=64, seed=1)
    draw_dataset(folder.parent / "others", per_class=4, side=64, seed=2)
    (folder / "a negative").mkdir()
    for file in (folder.parent / "others").rglob("*.jpg"):
        ImageOps.invert(Image.open(file)).save(folder / "a negative" / file.name)
    for file in leaves.rglob("*.jpg"):
        shutil.copy(file, folder / file.parent.name / f"old-{file.name}")
    return folder


def seen(folder):
    return json.loads(Path(folder, "seen.json").read_text())


def test_training_goes_on_from_a_model_and_compares_the_two(exported, more_leaves, tmp_path):
    # With no learning at all, only the earlier weights can give the earlier answers.
    frozen = flags({"epochs": 1, "learning_rate": 1e-9})
    new = tmp_path / "new"
    done = cli("train", exported, more_leaves, "--from", exported, "--out", new, *frozen)
    assert "New classes: a negative." in done.stderr and "the earlier model scores" in done.stdout
    old, model = landrace.load_model(exported), landrace.load_model(new)
    assert model.classes == ["a negative", *old.classes]
    assert model.net.net.fc.weight[1:].allclose(old.net.net.fc.weight, atol=1e-6)

    assert all(set(seen(exported)[s]) < set(seen(new)[s]) for s in ("train", "validation", "test"))
    assert seen(new)["earlier"] == [seen(exported)]
    images = Manifest.read(landrace.open_run(new).state.store).images
    shared = [i for i in images if i.split == "test" and i.label in old.classes]
    answers = old.predict(more_leaves / image.path for image in shared)
    right = [answer["label"] == image.label for answer, image in zip(answers, shared, strict=True)]
    assert model.info.earlier.images == len(right)
    assert model.info.earlier.earlier_accuracy == pytest.approx(sum(right) / len(right))
    assert model.evaluate(more_leaves, "test")["accuracy"] == model.info.test.accuracy
    assert "needs `--from`" in (new / "README.md").read_text()

    refused = cli("train", new, more_leaves, "--out", tmp_path / "again", code=2)
    assert "--from" in refused.stderr and not (tmp_path / "again-run").exists()


def test_weights_that_do_not_fit_are_refused(exported, leaves, tmp_path):
    done = cli("train", "resnet50", leaves, "--from", exported, "--out", tmp_path / "new", code=2)
    assert "do not fit" in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.long
def test_a_search_continues_a_model_and_outlives_its_folder(exported, more_leaves, tmp_path):
    earlier, run = shutil.copytree(exported, tmp_path / "earlier"), tmp_path / "run"
    command = ["search", more_leaves, "--out", run, "--from", earlier, "--workers", 1, *flags(TINY)]
    assert "the earlier model scores" in cli(*command, "--budget", "16epochs").stdout
    (continued,) = (
        c for c in landrace.open_run(run).state.candidates if c.origin is Origin.CONTINUED
    )
    assert continued.finished and continued.recipe.starts_from
    first = cli_json("export", run, "--candidate", continued.id, "--to", tmp_path / "first")
    again = cli_json(
        "train", tmp_path / "first", more_leaves, "--from", earlier, "--out", tmp_path / "again"
    )
    assert again["validation"] == first["validation"]

    shutil.rmtree(earlier)
    status = cli_json(*command, "--budget", "24epochs")
    assert status["test_openings"] == 2 and status["earlier"]["images"] > 0
