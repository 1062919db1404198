"""Each test causes a fault in a real search."""

import errno
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import mlflow
import psutil
import pytest
import torch
from ray import cloudpickle

from landrace.config import search_settings
from landrace.core.errors import LandraceError
from landrace.core.store import Store
from landrace.driver import worker
from landrace.driver.observer import Observer
from landrace.driver.search import search
from tests.conftest import TINY, cli, cli_json, journal, wait_for

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def run(leaves, out, perform=worker.perform, observer=None, **changes):
    settings = search_settings(None, TINY | {"budget": "60epochs", "workers": 1} | changes)
    return search(
        str(leaves), str(out), settings, observer or Observer(), time.monotonic(), perform=perform
    )


def first_time(marks, name):
    with suppress(FileExistsError):
        Path(marks, name).touch(exist_ok=False)
        return True
    return False


def with_accidents(marks, order, shop, pulse):
    """Accidents that no candidate is to blame for."""
    from landrace.train.loop import Trainer

    checkpoint, run_epoch = (
        Path(shop.run, "checkpoints", f"{order.id}.safetensors"),
        Trainer.run_epoch,
    )

    def watched(trainer):
        if order.id == "c002" and len(trainer.history) == 1:
            while not checkpoint.exists():
                time.sleep(0.05)
            if first_time(marks, "killed"):
                os.kill(os.getpid(), signal.SIGKILL)
        with Path(marks, "epochs").open("a") as log:
            print(order.id, len(trainer.history), file=log)
        return run_epoch(trainer)

    promoted = order.stop == 4 and order.id != "c002"
    if promoted and checkpoint.exists() and first_time(marks, "torn"):
        os.truncate(checkpoint, 5000)
    if order.id == "c005" and first_time(marks, "full"):
        write = Store.write
        Store.write = lambda *_: Path("/dev/full").write_text("x")
        try:
            return worker.perform(order, shop, pulse)
        finally:
            Store.write = write
    Trainer.run_epoch = watched
    try:
        return worker.perform(order, shop, pulse)
    finally:
        Trainer.run_epoch = run_epoch


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_dead_worker_a_full_disk_and_torn_files_cost_no_score(searched, leaves, tmp_path, capsys):
    out, perform = tmp_path / "run", partial(with_accidents, tmp_path)
    with pytest.raises(LandraceError, match=f"{os.strerror(errno.ENOSPC)}.*same command to resume"):
        run(leaves, out, perform)
    assert cli_json("status", out)["state"] == "failed"
    last = sorted((out / "journal").iterdir())[-1]
    last.write_bytes(last.read_bytes()[:25])
    run(leaves, out, perform)

    assert capsys.readouterr().out == ""
    assert all((tmp_path / name).exists() for name in ("killed", "torn", "full"))
    assert (tmp_path / "epochs").read_text().count("c002 0") == 1
    found, expected = (
        [(c["id"], c["val_loss"]) for c in cli_json("status", r)["candidates"]]
        for r in (out, searched[0])
    )
    assert found == expected


def with_bad_candidates(order, shop, pulse):
    from landrace.models.build import Classifier

    def hook(module, inputs, output):
        if isinstance(module, Classifier) and module.training:
            if order.id == "c001":
                return output * float("nan")
            if order.id == "c002" or (order.id == "c003" and len(output) > 3):
                # More than any machine has, so that the allocator's own error is raised.
                torch.empty(1 << 60, dtype=torch.uint8)
            if order.id == "c004":
                raise KeyError("a bug")
            if order.id == "c005":
                time.sleep(3600)
        return None

    with torch.nn.modules.module.register_module_forward_hook(hook):
        return worker.perform(order, shop, pulse)


def test_bad_candidates_fail_with_their_cause_and_the_search_goes_on(leaves, tmp_path):
    state = run(leaves, tmp_path / "run", with_bad_candidates, hang_seconds=20, budget="40epochs")
    failures = {t.id: t.failure.split(":")[0] for t in state.trainings.values() if t.failure}
    assert failures == {
        "c001": "diverged",
        "c002": "out of memory",
        "c004": "KeyError",
        "c005": "hung",
    }
    assert state.trainings["c003"].val_score is not None
    assert state.ending == "finished" and state.winner.id not in failures
    assert not any(parent in failures for t in state.trainings.values() for parent in t.parents)
    status = cli_json("status", tmp_path / "run")
    logged = mlflow.MlflowClient(status["tracking_uri"]).get_run(
        status["candidates"][3]["mlflow_run_id"]
    )
    assert logged.info.status == "FAILED" and "a bug" in logged.data.tags["failure"]


def diverging(order, shop, pulse):
    recipe = replace(order.recipe, optimizer="sgd")
    object.__setattr__(recipe, "learning_rate", 1e30)
    return worker.perform(replace(order, recipe=recipe), shop, pulse)


def test_a_search_whose_first_jobs_all_fail_alike_stops(leaves, tmp_path):
    with pytest.raises(LandraceError, match="first 4 jobs failed alike: diverged"):
        run(leaves, tmp_path / "run", diverging)
    assert len(cli_json("status", tmp_path / "run")["candidates"]) == 4


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(address):
    with suppress(OSError), urllib.request.urlopen(address, timeout=5):
        return True
    return False


@contextmanager
def serving(command, health, **options):
    server = subprocess.Popen(command, start_new_session=True, **options)
    try:
        wait_for(lambda: answers(health))
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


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
            if event["kind"] == "job" and event["id"] == "c004" and server.poll() is None:
                index = out / "mlflow.json"
                wait_for(lambda: index.exists() and "c003" in json.loads(index.read_text())["runs"])
                os.killpg(server.pid, signal.SIGKILL)

    tracking = {"experiment": "team leaves", "model_name": "blight", "tags": {"site": "north"}}
    with serving(command, f"{address}/health", cwd=tmp_path) as server:
        state = run(leaves, out, observer=Saboteur(), budget="24epochs", mlflow=tracking)
    assert state.ending == "finished" and "landrace sync" in said[-1]
    with serving(command, f"{address}/health", cwd=tmp_path):
        said.append(cli("sync", out).stdout)
        client = mlflow.MlflowClient(address, address)
        runs = client.search_runs([client.get_experiment_by_name("team leaves").experiment_id])
        assert len(runs) == len(state.with_role("candidate")) + 1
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
            if event["kind"] == "job" and event["id"] == "c003" and "new" in event:
                wait_for((out / "mlflow.json").exists)
                (out / "mlflow.db").unlink()

    state = run(leaves, out, observer=Saboteur(), budget="20epochs")
    client = mlflow.MlflowClient(f"sqlite:///{out}/mlflow.db")
    assert len(client.search_runs(["1"])) == len(state.with_role("candidate")) + 1
    assert not [
        child for child in psutil.Process().children() if "mirror" in " ".join(child.cmdline())
    ]
