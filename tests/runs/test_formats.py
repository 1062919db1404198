"""What a release stored must open in every later one. The samples are never rewritten."""

import shutil
import zipfile

import pytest

import landrace
from landrace.config import load_recipe
from tests.support.commands import ROOT, cli, cli_json, journal


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    with zipfile.ZipFile(ROOT / "tests/formats/1.zip") as archive:
        archive.extractall(folder)
    return folder


def test_a_format_1_run_opens_reports_and_exports(stored, tmp_path):
    run = landrace.open_run(shutil.copytree(stored / "run", tmp_path / "run"))
    assert run.status["state"] == "finished" and len(run.candidates) >= 2
    assert run.status["winner"] in run.report().read_text()
    run.export(tmp_path / "model")
    assert load_recipe(tmp_path / "model") == load_recipe(stored / "model")


def test_a_format_1_model_gives_the_answers_that_it_gave(stored):
    (answer,) = landrace.load_model(stored / "model").predict(stored / "leaf.png")
    label, confidence = (stored / "answer.txt").read_text().splitlines()
    assert (answer["label"], answer["confidence"]) == (
        label,
        pytest.approx(float(confidence), abs=1e-4),
    )


@pytest.fixture
def unfinished(tmp_path, monkeypatch):
    """A search and a training that format 1 left interrupted, with their data."""
    with zipfile.ZipFile(ROOT / "tests/formats/1-unfinished.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_format_1_search_resumes(unfinished):
    before, entries = landrace.open_run("run").status, journal("run")
    assert before["state"] == "interrupted"
    after = cli_json("search", "leaves", "--config", "search.yaml", "--out", "run")
    assert after["state"] == "finished" and 30 < after["spent_epochs"] <= 44
    assert all(champion["test"] for champion in after["champions"].values())
    assert journal("run")[: len(entries)] == entries
    genes = [[c["genes"] for c in status["candidates"]] for status in (before, after)]
    assert genes[0] == genes[1][: len(genes[0])] != genes[1]


def test_a_format_1_training_resumes_inside_its_model_folder(unfinished):
    # Format 1 passed over so short a table, and today it would be refused.
    image = next(unfinished.glob("leaves/*rust/*"))
    (unfinished / "leaves/mended.csv").write_text(f"file,label\n{image.name},synthetic blight")
    image.rename(aside := unfinished / "aside")
    assert "1 removed" in cli("train", "recipe.yaml", "leaves", "--out", "trained", code=2).stderr
    aside.rename(image)
    printed = cli("train", "recipe.yaml", "leaves", "--out", "trained")
    assert "DATA now reads differently" in " ".join(printed.stderr.split())
    assert "holds photographs" in printed.stderr and not (unfinished / "trained-run").exists()
    assert landrace.open_run("trained").status["candidates"][0]["epochs"] == 120
    (unfinished / "leaves/mended.csv").unlink()
    assert landrace.load_model("trained").evaluate("leaves", "test")["images"] == 8


def test_a_damaged_format_1_folder_is_mended_by_exporting_again(stored, tmp_path):
    folder = shutil.copytree(stored / "model", tmp_path / "model")
    (folder / "model.json").write_text("{")
    landrace.open_run(stored / "run").export(folder)
    assert landrace.load_model(folder).predict(stored / "leaf.png")[0]["label"]


def test_a_format_1_recipe_keeps_its_split_and_its_pixels(stored):
    options = load_recipe(stored / "model").data
    assert not (options.group_by_time or options.group_repeats or options.colour_profiles)
    assert load_recipe("resnet197").data.group_by_time
