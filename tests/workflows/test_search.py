"""Whole searches, on the real Ray and MLflow."""

import json
import os
import shutil
import signal
import subprocess

import mlflow
import psutil
import pytest
from PIL import Image

import landrace
from landrace.runs.records import Role
from tests.support.commands import LANDRACE, cli, cli_json, flags, journal, wait_for
from tests.support.tiny import TINY

pytestmark = pytest.mark.slow

OPTIONS = ["--budget", "60epochs", "--workers", "1", *flags(TINY)]


def outcome(run):
    status = cli_json("status", run)
    keys = ("id", "genes", "parents", "epochs", "val_score", "val_loss")
    return [[c[key] for key in keys] for c in status["candidates"]], status["winner"]


def mirrored(status):
    client = mlflow.MlflowClient(status["tracking_uri"], status["tracking_uri"])
    experiment = client.get_run(status["candidates"][0]["mlflow_run_id"]).info.experiment_id
    return client, client.search_runs([experiment])


def test_a_search_ends_with_a_tested_champion_of_each_family(searched):
    run, printed = searched
    status = cli_json("status", run)
    assert status["state"] == "finished" and status["spent_epochs"] <= 60
    assert set(status["champions"]) == {"resnet", "pddnet"}
    assert all(
        c["epochs"] == 4 and 0 < c["test"]["accuracy"] <= 1 for c in status["champions"].values()
    )
    candidates = status["candidates"]
    assert len({json.dumps(c["genes"]) for c in candidates}) == len(candidates) >= 10
    assert {c["state"] for c in candidates} == {"finished", "stopped"}
    assert any(c["parents"] for c in candidates)
    assert status["winner"] in printed.stdout and "landrace export" in printed.stdout
    assert not any(
        noise in printed.stdout + printed.stderr for noise in ("INFO", "Trial", "pid=", "\x1b")
    )
    assert list(landrace.open_run(run).candidates["id"]) == [c["id"] for c in candidates]
    assert status["winner"] in cli("status", run).stdout


def test_the_test_set_opens_only_after_the_champions_are_chosen(searched):
    kinds = [event["kind"] for event in journal(searched[0])]
    chosen = kinds.index("champions")
    assert "tested" not in kinds[:chosen] and set(kinds[chosen + 1 :]) == {"tested", "ended"}
    state = landrace.open_run(searched[0]).state
    assert state.with_role(Role.REPEAT)
    for family, names in state.finalists.finalists.items():
        assert state.champions[family].mean_score == max(
            state.trainings[n].mean_score for n in names
        )


def test_mlflow_shows_every_candidate_and_registers_the_champions(searched):
    status = cli_json("status", searched[0])
    client, runs = mirrored(status)
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    assert {run.info.run_id for run in runs} - {parent.info.run_id} == {
        c["mlflow_run_id"] for c in status["candidates"]
    }
    assert [file.path for file in client.list_artifacts(parent.info.run_id)] == ["report.html"]
    for candidate in status["candidates"]:
        run = client.get_run(candidate["mlflow_run_id"])
        curve = client.get_metric_history(run.info.run_id, "val_score")
        assert [point.step for point in curve] == list(range(1, candidate["epochs"] + 1))
        assert run.data.metrics["val_score"] == candidate["val_score"]
        assert run.data.metrics["parameters"] == candidate["parameters"]
        assert run.data.params["parents"] == (" ".join(candidate["parents"]) or "none")
        assert run.data.params.keys() >= candidate["genes"].keys()
    names = {model.name for model in client.search_registered_models()}
    (winner,) = [c for c in status["candidates"] if c["id"] == status["winner"]]
    assert client.get_model_version_by_alias("leaves", "winner").run_id == winner["mlflow_run_id"]
    for name in names - {"leaves"}:
        run = client.get_run(client.get_model_version_by_alias(name, "champion").run_id)
        champion = status["champions"].pop(name.rsplit("-", 1)[1])
        assert run.data.metrics["test_accuracy"] == champion["test"]["accuracy"]
    assert not status["champions"]


def test_interrupts_and_other_test_images_change_nothing(searched, leaves, tmp_path):
    """The same training and validation images, a new test set, and a driver that keeps dying."""
    data, run = tmp_path / "leaves", tmp_path / "run"
    for number, image in enumerate(cli_json("audit", leaves)["images"]):
        target = data / image["split"] / image["path"]
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(leaves / image["path"], target)
        if image["split"] == "test":
            Image.new("RGB", (64, 64), (number, 0, 0)).save(target, "PNG")
    command = [*LANDRACE, "search", str(data), "--out", str(run), *OPTIONS]
    for sign, entries, code in ((signal.SIGKILL, 11, -9), (signal.SIGINT, 32, 130)):
        driver = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        wait_for(lambda entries=entries: len(journal(run)) >= entries)
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.send_signal(signal.SIGSTOP)
        assert "in use by another landrace" in cli(*command[len(LANDRACE) :], code=2).stderr
        assert cli_json("status", run)["state"] == "running"
        driver.send_signal(sign)
        driver.send_signal(signal.SIGCONT)
        assert "Traceback" not in driver.communicate()[1] and driver.returncode == code
        assert len(family) > 3
        wait_for(
            lambda family=family: (
                not any(p.is_running() and p.status() != "zombie" for p in family)
            ),
            20,
        )
        assert cli_json("status", run)["state"] == "interrupted"
    status = cli_json(*command[len(LANDRACE) :])

    assert outcome(run) == outcome(searched[0])
    jobs = [
        [(e["kind"], e["id"]) for e in journal(r) if e["kind"] in ("job", "result")]
        for r in (run, searched[0])
    ]
    assert jobs[0] == jobs[1]
    assert (
        len({landrace.open_run(r).state.winner.history[-1].temperature for r in (run, searched[0])})
        == 1
    )
    assert len(mirrored(status)[1]) == len(status["candidates"]) + 1


def test_a_moved_run_extends_and_says_how_often_the_test_set_was_opened(searched, leaves, tmp_path):
    run, before = shutil.copytree(searched[0], tmp_path / "moved"), outcome(searched[0])[0]
    printed = cli("search", leaves, "--out", run, *OPTIONS, "--budget", "90epochs", "--workers", 2)
    status = cli_json("status", run)
    assert [c[:3] for c in outcome(run)[0][: len(before)]] == [c[:3] for c in before]
    assert len(status["candidates"]) > len(before) and 60 < status["spent_epochs"] <= 90
    assert (
        "opened 2 times" in printed.stdout and "opened 2 times" in (run / "report.html").read_text()
    )
    assert all(str(run) in found.info.artifact_uri for found in mirrored(status)[1])

    cli("clean", run)
    kept = set(os.listdir(run / "checkpoints"))
    assert {c["candidate"] for c in status["champions"].values()} <= kept and len(kept) <= 6
    loser = next(c["id"] for c in status["candidates"] if c["id"] not in kept)
    assert (
        "--recipe-only"
        in cli("export", run, "--candidate", loser, "--to", tmp_path / "m", code=2).stderr
    )


def test_limits_a_front_and_a_warm_start(searched, leaves, tmp_path):
    genes = {key: value for key, value in TINY.items() if key not in ("image_size",)}
    run = landrace.run_search(
        leaves, tmp_path / "run", "36epochs", warm_start=str(searched[0]), max_parameters="400k",
        max_latency="50ms", minimize="macs", checkpoint_limit="1kB", image_size=[32, 48], **genes,
    )  # fmt: skip
    table, status = run.candidates, run.status
    assert (table["parameters"] <= 400_000).all() and (table["latency_ms"] < 50).all()
    earlier = [c["genes"] for c in cli_json("status", searched[0])["candidates"]]
    assert status["candidates"][0]["genes"]["learning_rate"] in [
        genes["learning_rate"] for genes in earlier
    ]
    assert "Pareto front" in cli("status", tmp_path / "run").stdout
    assert len(list((tmp_path / "run/checkpoints").iterdir())) < len(table)
    assert (
        run.export(tmp_path / "model", candidate=status["front"][0])["candidate"]
        == status["front"][0]
    )


def test_resuming_on_other_settings_or_data_is_refused(searched, leaves, tmp_path):
    run, length = searched[0], len(journal(searched[0]))
    message = cli("search", leaves, "--out", run, *OPTIONS, "--seed", 4, code=2).stderr
    assert "seed was 0 and is now 4" in message
    data = shutil.copytree(leaves, tmp_path / "leaves")
    (data / "synthetic rust/rust003.jpg").unlink()
    assert (
        "1 removed (synthetic rust/rust003.jpg)"
        in cli("search", data, "--out", run, *OPTIONS, code=2).stderr
    )
    assert len(journal(run)) == length


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--budget", "5"], "not a budget"),
        (["--budget", "2s", "--set", "pretrained=false"], "The least is --budget"),
        (["--set", "image_size=128"], "only 64 px"),
        (["--gpus", "99", "--set", "pretrained=false"], "--gpus is 99"),
        (["--config", "missing.yaml"], "no such file"),
        (["--out", "{data}/runs"], "inside the data"),
        (["--out", "{data}/.."], "not empty"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(leaves, tmp_path, words, message):
    words = [word.format(data=leaves) for word in words]
    printed = cli("search", leaves, "--out", "run", *words, code=2, cwd=tmp_path).stderr
    assert printed.count("Error") == 1 and message in printed
    assert list(tmp_path.iterdir()) == []
