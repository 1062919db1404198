"""The commands of docs/cluster.md, with a worker and then the head dying on the way."""

import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
import zipfile
from collections import Counter
from pathlib import Path

import boto3
import msgspec

from landrace.runs.journal import Journal
from landrace.util.store import Store
from tests.support import lab
from tests.support.commands import ROOT, cli, cli_json, own_training, wait_for

RUN = "s3://lab/runs/beans"
SEARCH = """
epochs: 4
genes: {family: resnet, block: basic, image_size: 64, frozen_stages: 3, batch_size: 32,
        depth1: 1, depth2: 1, depth3: 1, depth4: 1}
threads: 1
"""


def ray(*words):
    done = subprocess.run(
        ["ray", *map(str, words)],
        cwd=ROOT,
        capture_output=True,
        text=True,
        stdin=subprocess.DEVNULL,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def events(kind, run=RUN):
    return [
        e for e in map(msgspec.to_builtins, Journal(Store(run)).read_new()) if e["kind"] == kind
    ]


def slowly(condition):
    return lambda: time.sleep(0.5) or condition()


def tune_with_a_worker_dying(folder, cluster, dying):
    run, words = "s3://lab/runs/own", ["--epochs", 6, "--budget", "90epochs", "--gpus", 0]
    cli("submit", cluster, "tune", own_training(folder), "--out", run, *words, cwd=ROOT)
    wait_for(slowly(lambda: len(events("tuning result", run)) > 11))
    dying.pull_the_plug()
    wait_for(slowly(lambda: events("ended", run)))
    status = cli_json("status", run)
    assert status["state"] == "finished" and not any(c["failure"] for c in status["candidates"])
    assert len(events("tuning job", run)) == len(events("tuning result", run))
    cli("export", run, "--to", folder / "own")
    assert len((folder / "own/files/nodes.txt").read_text().split()) == 6
    stored = Store(run)
    folders = (zipfile.ZipFile(io.BytesIO(stored.read(n))) for n in stored.names("checkpoints"))
    nodes = {node for archive in folders for node in archive.read("nodes.txt").split()}
    assert nodes == {b"node11", b"node12"}


def main(folder, data, weights):
    began = time.monotonic()

    def step(text):
        print(f"{time.monotonic() - began:4.0f} s: {text}", flush=True)

    os.environ.update(
        lab.ENVIRONMENT, HOME=str(folder), RAY_TMPDIR=str(folder), RAY_UP_enable_autoscaler_v2="0"
    )
    lab.make_network(folder)
    lab.start_s3(folder)
    lab.make_skeleton(folder, {"LANDRACE_WEIGHTS": f"{lab.DISK}/weights"})
    head, first, second = machines = [
        lab.Machine(folder, n, [data, weights.parent]) for n in (10, 11, 12)
    ]
    (head.disk / "weights").mkdir()
    shutil.copy(weights, head.disk / "weights/resnet18.a1_in1k.safetensors")
    for machine in machines:
        machine.boot()
    boto3.client("s3").create_bucket(Bucket="lab")
    Store("s3://lab").upload(
        Path(shutil.make_archive(folder / "beans", "zip", data / "beans")), "beans.zip"
    )

    text, cluster = (ROOT / "cluster/lab.yaml").read_text(), folder / "lab.yaml"
    values = {
        "HEAD_ADDRESS": head.address,
        "WORKER_ADDRESSES": f"{first.address}, {second.address}",
        "USER": "root",
        "KEY_FILE": str(folder / "key"),
    }
    for name, value in values.items():
        text = text.replace(f"FILL_IN_{name}", value)
    # These machines share two real cores, so each is told that it has one.
    cluster.write_text(
        text.replace("--address=$RAY_HEAD_IP:6379", "--address=$RAY_HEAD_IP:6379 --num-cpus=1")
    )
    (folder / "small.yaml").write_text(SEARCH)

    def submit():
        command = [
            "search",
            "s3://lab/beans.zip",
            "--out",
            RUN,
            "--budget",
            "30epochs",
            "--gpus",
            "0",
        ]
        secret = os.environ | {
            "MLFLOW_EXPERIMENT_NAME": "it's $HOME",
            "MLFLOW_TRACKING_TOKEN": "hush-hush",
        }
        printed = cli(
            "submit", cluster, *command, "--config", folder / "small.yaml", env=secret, cwd=ROOT
        ).stdout
        return {
            line.split(":")[0]: shlex.split(line.split(":", 1)[1])[1:]
            for line in printed.splitlines()[2:]
        }

    step("ray up")
    ray("up", cluster, "--yes")
    step("submit")
    submit()
    wait_for(
        slowly(
            lambda: all(list(m.home.glob(".cache/landrace/fetched/*.npy")) for m in (first, second))
        ),
        400,
    )
    wait_for(slowly(lambda: events("result")))
    step("both workers train; one dies")
    first.pull_the_plug()
    out = {e["id"] for e in events("job")} - {e["id"] for e in events("result")}
    wait_for(slowly(lambda: out <= {e["id"] for e in events("result")}))
    step("its job is done elsewhere; the head dies")
    head.pull_the_plug()
    before = events("result")
    assert not events("ended")
    fetched = {
        path: path.stat().st_mtime for path in second.home.glob(".cache/landrace/fetched/*[ys]")
    }
    assert len(fetched) == 2 and not list(head.home.glob(".cache/landrace/fetched/*"))

    shutil.rmtree(head.home / ".cache/landrace/mlflow")
    head.boot()
    first.boot()
    ray("up", cluster, "--yes")
    step("up again; the same command")
    commands = submit()
    wait_for(slowly(lambda: events("ended")), 400)
    log = ray(*commands["Follow it"])
    assert "Resuming" in log and "succeeded" in log and "hush-hush" not in log, log
    assert "hush-hush" not in ray("exec", cluster, "ray job list; cat ~/landrace-jobs/*.sh; true")
    assert all(path.stat().st_mtime == modified for path, modified in fetched.items())

    step("the UI through a tunnel")
    with subprocess.Popen(
        ["ray", *commands["MLflow UI"]], stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL
    ) as tunnel:
        wait_for(lambda: lab.listening("127.0.0.1", 5000))
        ask = "import urllib.request as u; print(u.urlopen('http://127.0.0.1:5000/api/2.0/mlflow/experiments/search?max_results=9').read())"
        reply = wait_for(
            slowly(
                lambda: (
                    subprocess.run(
                        [sys.executable, "-c", ask], capture_output=True, text=True
                    ).stdout
                )
            )
        )
        assert "s $HOME" in reply, reply
        tunnel.kill()

    step("a user's own training; a worker dies")
    tune_with_a_worker_dying(folder, cluster, first)
    first.boot()

    step("ray down")
    ray("down", cluster, "--yes")
    wait_for(
        lambda: not any("raylet/raylet" in command for m in machines for command in m.processes())
    )
    results = events("result")
    assert results[: len(before)] == before and not any(event["failure"] for event in results)
    assert Counter(e["id"] for e in results) == Counter(e["id"] for e in events("job"))
    status = cli_json("status", RUN)
    assert status["state"] == "finished" and status["champions"]["resnet"]["test"]["accuracy"] > 0.6
    cli("export", RUN, "--to", folder / "model")
    cli("report", RUN, "--to", folder / "report.html")
    assert json.loads((folder / "model/model.json").read_text())["candidate"] == status["winner"]
    step("exported")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
