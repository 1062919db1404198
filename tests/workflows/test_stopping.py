"""Real searches that stop early: by a signal, by --finish, by the clock or at a limit."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import mlflow
import psutil
import pytest
from ray import cloudpickle

import landrace
from landrace.deploy import onnx
from landrace.reports.words import caveats
from landrace.runs.events import JobStarted
from landrace.train import worker
from landrace.train.tasks import TrainTask
from landrace.workflows.observer import Observer
from tests.support.commands import LANDRACE, cli, flags, journal, wait_for
from tests.support.searches import search_in_process
from tests.support.tiny import TINY

pytestmark = pytest.mark.slow

cloudpickle.register_pickle_by_value(sys.modules[__name__])


class InterruptALeader(Observer):
    def watch(self, recorder, out):
        self.state = recorder.state

    def recorded(self, event):
        if isinstance(event, JobStarted) and not event.new:
            self.leader = self.state.trainings[event.id]
            if self.state.ranked(self.leader.family)[0] is self.leader:
                raise KeyboardInterrupt


def test_finish_completes_a_leader_that_had_a_job_out(leaves, tmp_path):
    out, observer = tmp_path / "run", InterruptALeader()
    with pytest.raises(KeyboardInterrupt):
        search_in_process(leaves, out, observer=observer, budget="24epochs")
    (out / "inputs").mkdir()
    (out / "inputs/labels.csv").write_text("mine")
    printed = cli("search", leaves, "--out", out, "--finish", "--workers", 1, *flags(TINY)).stdout
    state = landrace.open_run(out).state
    assert state.trainings[observer.leader.id].finished and "Time ran out" not in printed
    assert [champion.finished for champion in state.champions.values()] == [True, True]
    assert state.spent_epochs <= 24 and os.listdir(out / "inputs") == ["labels.csv"]


ONE_GENOME = {
    "family": "resnet",
    "resnet_width": 0.125,
    "batch_size": 8,
    "optimizer": "adamw",
    "learning_rate": 0.005,
    "weight_decay": 0,
    "loss": "cross_entropy",
    "augmentation": 0,
    **{f"depth{stage}": 1 for stage in range(1, 5)},
}


def out_of_time_after_one_rung(task, context, heartbeat):
    late = isinstance(task, TrainTask) and task.stop > 1
    return worker.perform(replace(task, seconds=1e-6) if late else task, context, heartbeat)


def test_a_score_stays_with_its_weights_when_a_search_is_extended(leaves, tmp_path):
    out, one = tmp_path / "run", TINY | ONE_GENOME | {"budget": "4epochs"}
    state = search_in_process(leaves, out, out_of_time_after_one_rung, **one)
    champion, earlier = state.winner, state.winner.test
    assert f"Time ran out for {champion.id} after 1 of 4 epochs." in caveats(state)
    assert sum(event.get("stop") == 4 for event in journal(out)) == 1

    run = landrace.run_search(leaves, out, workers=1, **one | {"budget": "5epochs"})
    assert (run.state.winner.id, run.state.winner.epochs) == (champion.id, 4)
    assert [model.members[0].epoch for model in run.state.winner.tests] == [1, 4]
    card = run.export(tmp_path / "model")
    accuracy = landrace.load_model(tmp_path / "model").evaluate(leaves, "test")["accuracy"]
    assert card["test"]["accuracy"] == run.state.winner.test.accuracy == accuracy

    client = mlflow.MlflowClient(*[run.status["tracking_uri"]] * 2)
    found = {}
    for version in client.search_model_versions():
        folder = client.get_logged_model(version.source.removeprefix("models:/")).artifact_location
        stored = mlflow.artifacts.download_artifacts(f"{folder}/data/landrace_model/model.json")
        with open(stored) as file:
            info = json.load(file)
        logged = client.get_run(version.run_id).data.metrics
        assert logged["test_accuracy"] == info["test"]["accuracy"]
        found[logged["epochs_trained"]] = logged["test_accuracy"]
    assert found == {1: earlier.accuracy, 4: accuracy}


@pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")
def test_a_timed_search_stops_cleanly_on_sigterm_and_keeps_its_budget(leaves, tmp_path):
    out = tmp_path / "run"
    words = ["search", leaves, "--out", out, "--budget", "60s", "--workers", "1", *flags(TINY)]
    # While Ray starts, to the driver alone; and during a job, to all of its processes.
    for entries, send in ((2, os.kill), (8, os.killpg)):
        driver = subprocess.Popen(
            [*LANDRACE, *words], stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        wait_for(lambda entries=entries: len(journal(out)) >= entries)
        if send is os.killpg:
            # The driver needs Ray in order to stop, so Ray must outlive a signal that comes first.
            (server,) = (
                child
                for child in psutil.Process(driver.pid).children()
                if child.name() == "gcs_server"
            )
            server.terminate()
            assert not psutil.wait_procs([server], 1)[0]
            assert server.status() != psutil.STATUS_ZOMBIE
        send(driver.pid, signal.SIGTERM)
        printed = driver.communicate()[1]
        assert driver.returncode == 130 and "Traceback" not in printed and "***" not in printed
        assert journal(out)[-1]["state"] == "interrupted"
    cli(*words)
    run = landrace.open_run(out)
    assert run.status["state"] == "finished" and run.state.winner.test
    assert not any(candidate["failure"] for candidate in run.status["candidates"])
    # The driver's own clock, so that a slow machine cannot fail this.
    assert all(event["spent"] < 60 for event in journal(out) if event.get("new"))


def test_a_latency_limit_rejects_a_candidate_that_measures_slow(leaves, tmp_path, monkeypatch):
    measure, measured = onnx.measure_latency, []

    def slow_at_first(recipe, classes):
        """The estimate admits the first candidate, and its measurement does not."""
        if recipe.searched_on:
            measured.append(recipe)
        return measure(recipe, classes) + 1000 * (measured == [recipe])

    monkeypatch.setattr(onnx, "measure_latency", slow_at_first)
    state = search_in_process(
        leaves, tmp_path / "run", budget="8epochs", family="resnet", max_latency="500ms"
    )
    rejected = state.trainings["c001"]
    assert rejected.failure.kind == "too slow" and rejected.latency_ms > 500 and not rejected.epochs
    assert state.winner.latency_ms < 500
