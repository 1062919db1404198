"""Each test causes a fault in a real search."""

import errno
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import mlflow
import psutil
import pytest
import torch
from ray import cloudpickle
from ray._common.utils import get_system_memory

from landrace.runs.checkpoints import file_name
from landrace.runs.records import Checkpoint
from landrace.train import worker
from landrace.train.tasks import TrainTask
from landrace.util.errors import LandraceError
from landrace.util.store import Store
from tests.support.commands import cli_json
from tests.support.searches import search_in_process

pytestmark = pytest.mark.slow
HEADROOM_BYTES = 4_500_000_000

cloudpickle.register_pickle_by_value(sys.modules[__name__])


def first_time(marks, name):
    with suppress(FileExistsError):
        Path(marks, name).touch(exist_ok=False)
        return True
    return False


def with_accidents(marks, task, context, heartbeat):
    """Accidents that no candidate is to blame for."""
    from landrace.train.loop import Trainer

    checkpoint, run_epoch = (
        Path(context.run, file_name(Checkpoint(task.training, 1))),
        Trainer.run_epoch,
    )

    def watched(trainer):
        if task.training == "c002" and len(trainer.history) == 1:
            while not checkpoint.exists():
                time.sleep(0.05)
            if first_time(marks, "killed"):
                os.kill(os.getpid(), signal.SIGKILL)
        with Path(marks, "epochs").open("a") as log:
            print(task.training, len(trainer.history), file=log)
        return run_epoch(trainer)

    promoted = isinstance(task, TrainTask) and task.stop == 4 and task.training != "c002"
    if promoted and checkpoint.exists() and first_time(marks, "torn"):
        os.truncate(checkpoint, 5000)
    if task.training == "c005" and first_time(marks, "full"):
        write = Store.write
        Store.write = lambda *_: Path("/dev/full").write_text("x")
        try:
            return worker.perform(task, context, heartbeat)
        finally:
            Store.write = write
    Trainer.run_epoch = watched
    try:
        return worker.perform(task, context, heartbeat)
    finally:
        Trainer.run_epoch = run_epoch


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_dead_worker_a_full_disk_and_torn_files_cost_no_score(searched, leaves, tmp_path, capsys):
    out, perform = tmp_path / "run", partial(with_accidents, tmp_path)
    with pytest.raises(LandraceError, match=f"{os.strerror(errno.ENOSPC)}.*same command to resume"):
        search_in_process(leaves, out, perform)
    assert cli_json("status", out)["state"] == "failed"
    last = sorted((out / "journal").iterdir())[-1]
    last.write_bytes(last.read_bytes()[:25])
    search_in_process(leaves, out, perform)

    assert capsys.readouterr().out == ""
    assert all((tmp_path / name).exists() for name in ("killed", "torn", "full"))
    assert (tmp_path / "epochs").read_text().count("c002 0") == 1
    found, expected = (
        [(c["id"], c["val_loss"]) for c in cli_json("status", r)["candidates"]]
        for r in (out, searched[0])
    )
    assert found == expected


def with_bad_candidates(task, context, heartbeat):
    from landrace.models.build import Classifier

    def hook(module, inputs, output):
        if isinstance(module, Classifier) and module.training:
            if task.training == "c001":
                return output * float("nan")
            if task.training == "c002" or (task.training == "c003" and len(output) > 3):
                # More than any machine has, so that the allocator's own error is raised.
                torch.empty(1 << 60, dtype=torch.uint8)
            if task.training == "c004":
                raise KeyError("a bug")
            if task.training == "c005":
                time.sleep(3600)
        return None

    with torch.nn.modules.module.register_module_forward_hook(hook):
        return worker.perform(task, context, heartbeat)


def test_bad_candidates_fail_with_their_cause_and_the_search_goes_on(leaves, tmp_path):
    state = search_in_process(
        leaves, tmp_path / "run", with_bad_candidates, hang_seconds=20, budget="40epochs"
    )
    failures = {t.id: t.failure.kind for t in state.trainings.values() if t.failure}
    assert failures == {
        "c001": "diverged",
        "c002": "out of memory",
        "c004": "exception",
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


def diverging(task, context, heartbeat):
    recipe = replace(task.recipe, optimizer="sgd")
    object.__setattr__(recipe, "learning_rate", 1e30)
    return worker.perform(replace(task, recipe=recipe), context, heartbeat)


def test_a_search_whose_first_jobs_all_fail_alike_stops(leaves, tmp_path):
    with pytest.raises(LandraceError, match="first 4 jobs failed alike: diverged"):
        search_in_process(leaves, tmp_path / "run", diverging)
    assert len(cli_json("status", tmp_path / "run")["candidates"]) == 4


def killed_for_memory(marks, task, context, heartbeat):
    if task.training == "c001" and first_time(marks, "filled"):
        held = [time.sleep(0.1) or b"x" * (HEADROOM_BYTES // 25) for _ in range(50)]
        time.sleep(10)
        Path(marks, "survived").write_text(str(len(held)))
    return worker.perform(task, context, heartbeat)


@pytest.mark.long
@pytest.mark.alone
def test_a_worker_that_ray_kills_for_memory_is_replaced(leaves, tmp_path, monkeypatch):
    memory = psutil.virtual_memory()
    if memory.available < 2.5 * HEADROOM_BYTES or memory.total != get_system_memory():
        pytest.skip("needs plenty of free memory, and no container's limit on it")
    # The threshold is of the whole machine's memory, and the search itself must fit under it.
    limit = memory.total - memory.available + HEADROOM_BYTES
    monkeypatch.setenv("RAY_memory_usage_threshold", str(limit / memory.total))
    perform = partial(killed_for_memory, tmp_path)
    state = search_in_process(leaves, tmp_path / "run", perform, budget="24epochs")
    assert (tmp_path / "filled").exists() and not (tmp_path / "survived").exists()
    assert [t.failure for t in state.trainings.values() if t.failure] == []
    assert state.ending == "finished" and state.trainings["c001"].val_score is not None
