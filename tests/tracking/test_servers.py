"""MLflow's faults stop no search."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path
from unittest.mock import Mock

import mlflow
import psutil
import pytest

import landrace
from landrace.runs.events import JobStarted, MirrorSettings
from landrace.tracking.registry import log_and_register
from landrace.tracking.writer import experiment_name
from landrace.workflows.observer import Observer
from tests.support.commands import cli, cli_json, journal, wait_for
from tests.support.searches import search_in_process
from tests.support.servers import free_port, serving

pytestmark = pytest.mark.slow
LOGGED = {"landrace.model_id": "m-1", "landrace.weights": "m1"}


@pytest.mark.long
def test_a_team_server_that_goes_down_stops_nothing_and_catches_up(leaves, tmp_path, monkeypatch):
    port, out = free_port(), tmp_path / "run"
    address = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    command += ["--backend-store-uri", f"sqlite:///{tmp_path}/team.db"]
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address.replace("//", "//lab:hunter2secret@"))
    said = []

    class Saboteur(Observer):
        say = said.append

        def recorded(self, event):
            if isinstance(event, JobStarted) and event.id == "c004" and server.poll() is None:
                index = out / "mlflow.json"
                wait_for(lambda: index.exists() and "c003" in json.loads(index.read_text())["runs"])
                os.killpg(server.pid, signal.SIGKILL)

    tracking = {"experiment": "team leaves", "model_name": "blight", "tags": {"site": "north"}}
    with serving(command, f"{address}/health", cwd=tmp_path) as server:
        state = search_in_process(
            leaves, out, observer=Saboteur(), budget="24epochs", mlflow=tracking
        )
    assert state.ending == "finished" and "landrace sync" in said[-1]
    with serving(command, f"{address}/health", cwd=tmp_path):
        said.append(cli("sync", out).stdout)
        client = mlflow.MlflowClient(address, address)
        runs = client.search_runs([client.get_experiment_by_name("team leaves").experiment_id])
        assert len(runs) == len(state.candidates) + 1
        assert {(r.info.status, r.data.tags["site"]) for r in runs} == {("FINISHED", "north")}
        assert client.get_model_version_by_alias("blight-resnet", "champion")
        (parent,) = [r.info.run_id for r in runs if "mlflow.parentRunId" not in r.data.tags]
        sent = Path(client.download_artifacts(parent, "report.html", tmp_path)).read_text()
        winner = client.get_model_version_by_alias("blight", "winner").run_id
        sent += Path(
            client.download_artifacts(winner, "test_predictions.json", tmp_path)
        ).read_text()
        sent += client.get_run(parent).data.tags["mlflow.note.content"]
    assert str(tmp_path) not in sent
    own = (out / "report.html").read_text()
    for private in ("image/jpeg", ".jpg"):
        assert private in own and private not in sent
    assert "Confusion matrix" in sent
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert b"hunter2secret" not in written + "".join(said).encode()
    assert journal(out)[1]["tracking_uri"] == address


def test_a_deleted_database_is_rebuilt_during_the_search(leaves, tmp_path):
    out = tmp_path / "run"

    class Saboteur(Observer):
        def recorded(self, event):
            if isinstance(event, JobStarted) and event.id == "c003" and event.new:
                wait_for((out / "mlflow.json").exists)
                (out / "mlflow.db").unlink()

    state = search_in_process(leaves, out, observer=Saboteur(), budget="20epochs")
    client = mlflow.MlflowClient(f"sqlite:///{out}/mlflow.db")
    assert len(client.search_runs(["1"])) == len(state.candidates) + 1
    assert not [
        child for child in psutil.Process().children() if "mirror" in " ".join(child.cmdline())
    ]


def test_refused_artifacts_stop_nothing_else_and_are_sent_later(searched, tmp_path):
    run, uri = shutil.copytree(searched[0], tmp_path / "run"), f"sqlite:///{tmp_path}/team.db"
    client, blocked = mlflow.MlflowClient(uri, uri), tmp_path / "artifacts"
    experiment = client.create_experiment("leaves", (blocked / "leaves").as_uri())
    blocked.write_text("in the way")
    environment = os.environ | {"MLFLOW_TRACKING_URI": uri}
    assert "Not a directory" in cli("sync", run, code=1, env=environment).stderr
    runs = client.search_runs([experiment])
    assert len(runs) == len(cli_json("status", run)["candidates"]) + 1
    assert {r.info.status for r in runs} == {"FINISHED"}
    assert sum("landrace.problem" in r.data.tags for r in runs) == 3
    blocked.unlink()
    cli("sync", run, env=environment)
    assert not any("landrace.problem" in r.data.tags for r in client.search_runs([experiment]))
    assert len(client.search_model_versions()) == 3


def test_databricks_gets_names_that_it_takes(searched, monkeypatch):
    assert experiment_name("leaves", "databricks://work") == "/Shared/leaves"
    assert experiment_name("/Users/me/leaves", "databricks") == "/Users/me/leaves"
    state = landrace.open_run(searched[0]).state
    monkeypatch.setattr(mlflow, "get_registry_uri", lambda: "databricks-uc")
    client = Mock(**{"get_run.return_value.data.tags": LOGGED})
    with pytest.raises(landrace.LandraceError, match="CATALOG.SCHEMA.NAME"):
        log_and_register(client, state, state.winner, "run")
    state.start.mlflow = MirrorSettings(model_name="lab.plants.leaves")
    client.search_model_versions.return_value = []
    client.get_model_version_by_alias.return_value = None
    client.create_model_version.return_value.description = ""
    log_and_register(client, state, state.winner, "run")
    name = f"lab.plants.leaves-{state.winner.family}"
    client.search_model_versions.assert_any_call(f"name='{name}'")
