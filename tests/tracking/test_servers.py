"""MLflow's faults stop no search."""

import json
import os
import signal
import sys
from pathlib import Path

import mlflow
import psutil
import pytest

from landrace.runs.events import JobStarted
from landrace.workflows.observer import Observer
from tests.support.commands import cli, journal, wait_for
from tests.support.searches import search_in_process
from tests.support.servers import free_port, serving

pytestmark = pytest.mark.slow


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
