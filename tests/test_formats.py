"""What a release stored must open in every later one. The samples are never rewritten."""

import shutil
import zipfile

import pytest

import landrace
from landrace.config import load_recipe
from tests.conftest import ROOT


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
