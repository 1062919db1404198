"""landrace removes or overwrites only what it made, and never writes into the data."""

import json
import shutil

import pytest

import landrace
from landrace.data.files import files_below
from landrace.util.cache_folder import CACHE_NAME
from tests.support.commands import cli, cli_json


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return lambda: all((folder / name).read_text() == "mine" for name in names)


def test_clean_frees_the_cache_and_spares_the_users_folders(leaves, tmp_path, monkeypatch):
    intact = plant(tmp_path, "images/leaf.jpg", "mlflow/team.db", "scratch/notes", "in-use/list")
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path))
    cli("audit", leaves)
    assert list(tmp_path.rglob("surveys/*.json"))
    cli("clean")
    assert intact() and not list(tmp_path.rglob("surveys/*.json"))


def test_a_folder_that_only_has_the_caches_name_is_refused(tmp_path, monkeypatch):
    intact = plant(tmp_path, f"{CACHE_NAME}/images/leaf.jpg")
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path))
    assert "not made by landrace" in cli("clean", code=2).stderr and intact()


def test_cleaning_a_run_spares_the_users_copies(searched, tmp_path):
    run = shutil.copytree(searched[0], tmp_path / "run")
    intact = plant(run, "checkpoints/best.safetensors", "checkpoints/old/c001.safetensors")
    (torn := run / "checkpoints/.0123456789ab.part").touch()
    assert landrace.open_run(run).clean() > 0
    assert intact() and not torn.exists()


@pytest.mark.parametrize("name", ["journal/monday.txt", "journal/00000000.json", "lease.json"])
def test_a_folder_that_only_looks_like_a_run_is_refused(leaves, tmp_path, name):
    intact = plant(tmp_path, name)
    assert "not a run" in cli("search", leaves, "--out", tmp_path, code=2).stderr
    assert intact() and len(list(tmp_path.iterdir())) == 1


def test_reports_replace_only_reports(searched, tmp_path):
    run = landrace.open_run(searched[0])
    for _ in range(2):
        run.report(tmp_path, parts=tmp_path)
    for name in ("report.html", "roc.pdf", "predictions.csv"):
        intact = plant(tmp_path, name)
        with pytest.raises(landrace.InputError, match=f"{name} was not written by landrace"):
            run.report(tmp_path, parts=tmp_path)
        assert intact()
        (tmp_path / name).unlink()


def test_a_contact_sheet_replaces_only_a_contact_sheet(leaves, tmp_path):
    data = shutil.copytree(leaves, tmp_path / "leaves")
    shutil.copy(data / "synthetic rust/rust001.jpg", data / "synthetic rust/copy.jpg")
    intact = plant(tmp_path, "holiday.jpg")
    for _ in range(2):
        cli("audit", data, "--sheet", tmp_path / "sheet.jpg")
    assert (
        "not written by" in cli("audit", data, "--sheet", tmp_path / "holiday.jpg", code=2).stderr
    )
    assert "inside the data" in cli("audit", data, "--sheet", data / "s.jpg", code=2).stderr
    assert intact()


def test_exporting_again_keeps_what_the_user_wrote(searched, tmp_path):
    run = landrace.open_run(searched[0])
    run.export(tmp_path, family="resnet")
    intact = plant(tmp_path, "model.int8.onnx")
    plant(tmp_path, "README.md")
    notes = run.export(tmp_path, family="pddnet")["notes"]
    assert intact() and [path.read_text() for path in tmp_path.glob("*.bak")] == ["mine"]
    assert "README.md.1.bak" in notes[0] and "PDD-Net" in (tmp_path / "README.md").read_text()
    plant(tmp_path, "model.onnx")
    run.export(tmp_path, family="pddnet")
    assert (tmp_path / "model.onnx.1.bak").read_text() == "mine"


@pytest.mark.parametrize("source", ["photos", {"path": "./photos/"}])
@pytest.mark.parametrize("command", [["search"], ["train", "resnet18"]])
def test_a_run_inside_a_described_source_is_refused(leaves, tmp_path, command, source):
    photos = shutil.copytree(leaves, tmp_path / "photos")
    (tmp_path / "data.yaml").write_text(json.dumps({"sources": [source]}))
    printed = cli(*command, "data.yaml", "--out", "photos/run", code=2, cwd=tmp_path).stderr
    assert "inside the data" in printed and files_below(photos) == files_below(leaves)


def test_a_run_that_was_moved_into_the_data_is_no_class(searched, leaves, tmp_path):
    data = shutil.copytree(leaves, tmp_path / "leaves")
    run = shutil.copytree(searched[0], data / "run")
    shutil.copy(data / "synthetic rust/rust001.jpg", run / "copies.jpg")
    assert cli_json("audit", data)["classes"] == cli_json("audit", leaves)["classes"]
