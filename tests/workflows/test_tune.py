"""A user's own training, on the real Ray and MLflow."""

import json
import os
import subprocess
import sys

import joblib
import mlflow
import pytest
import torch
import yaml

import landrace
from tests.support.commands import ROOT, cli, cli_json, example, journal

pytestmark = pytest.mark.slow

MINE = """
import os, pickle, signal, sys
from pathlib import Path
from helper import score
from landrace import Choice, Float

Path(os.environ["MARKS"], "imported").touch()
space = {"x": Float(0, 1), "<b>shape[0]": Choice((8, 8), None, abs)}

class Model:
    epochs = 0

def first_time(name):
    mark = Path(os.environ["MARKS"], name)
    return not mark.exists() and not mark.touch()

def train(job):
    assert (Path(__file__).parent / "data.csv").exists() and Path("here.txt").exists()
    assert Path.home() == Path(os.environ["MARKS"])
    assert job.genes["<b>shape[0]"] in ((8, 8), None, abs)
    file = job.folder / "deep/model.pickle"
    model = pickle.loads(file.read_bytes()) if job.start_epoch else Model()
    assert model.epochs == job.start_epoch
    print("training", job.candidate, os.environ["AWS_SECRET_ACCESS_KEY"])
    if job.candidate == "c002":
        open("<i>missing.csv")
    if job.candidate == "c004":
        sys.exit(3)
    if job.start_epoch and first_time("killed"):
        for saved in Path(os.environ["MARKS"]).glob(f"run/checkpoints/{job.candidate}/*"):
            saved.write_bytes(b"torn")
        os.kill(os.getpid(), signal.SIGKILL)
    for epoch in range(job.start_epoch, job.stop_epoch):
        model.epochs += 1
        value = float("nan") if job.candidate == "c003" else score(job.genes["x"], epoch)
        job.report(value, epoch=epoch)
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(pickle.dumps(model))
"""
HELPER = "def score(x, epoch):\n    return -abs(x - 0.3) - 1 / (epoch + 1)\n"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune")
    (folder / "code").mkdir()
    own = {
        "code/mine.py": MINE,
        "code/helper.py": HELPER,
        "code/data.csv": "private",
        "here.txt": "",
    }
    for name, text in own.items():
        (folder / name).write_text(text)
    environment = os.environ | {"MARKS": str(folder), "HOME": str(folder)}

    def tune(*words, **options):
        command = ["tune", "code/mine.py", "--out", "run", "--workers", 1, *words]
        return cli(*command, cwd=folder, env=environment, tracebacks=True, **options)

    return folder, tune, tune("--epochs", 6, "--budget", "50epochs")


def test_faults_fail_only_their_candidates_and_show_the_users_traceback(tuned):
    folder, _, printed = tuned
    status = cli_json("status", folder / "run")
    failures = {c["id"]: c["failure"] for c in status["candidates"] if c["failure"]}
    assert [text.split(":")[0] for text in failures.values()] == [
        "FileNotFoundError",
        "diverged",
        "SystemExit",
    ]
    assert f'File "{folder}/code/mine.py"' in printed.stderr and "usercode" not in printed.stderr
    assert status["state"] == "finished" and status["spent_epochs"] <= 50
    assert (folder / "killed").exists() and status["winner"] in printed.stdout
    assert (folder / "run/logs/c001/epoch-2.txt").read_text() == "training c001 ***\n"


def test_the_run_opens_reports_and_exports_without_its_code(tuned, tmp_path):
    folder = tuned[0]
    (folder / "imported").unlink()
    run = landrace.open_run(folder / "run")
    winner = next(c for c in run.status["candidates"] if c["id"] == run.status["winner"])
    assert winner["epochs"] == 6 and winner["id"] in cli("status", folder / "run").stdout
    cli("export", folder / "run", "--to", tmp_path / "best")
    genes = yaml.safe_load((tmp_path / "best/genes.yaml").read_text())
    assert genes == json.loads(json.dumps(winner["genes"]))
    assert (tmp_path / "best/files/deep/model.pickle").exists()
    assert "other files" in cli("export", folder / "run", "--to", tmp_path, code=2).stderr
    page = run.report(tmp_path / "report.html").read_text()
    assert "&lt;i&gt;missing.csv" in page and "<b>shape" not in page
    client = mlflow.MlflowClient(run.status["tracking_uri"])
    curve = client.get_metric_history(winner["mlflow_run_id"], "epoch")
    assert sorted(point.value for point in curve) == list(range(6))
    assert not (folder / "imported").exists()
    stored = b"".join(path.read_bytes() for path in (folder / "run/code").iterdir())
    assert b"helper.py" in stored and b"data.csv" not in stored


def test_changed_code_is_refused_unless_it_is_intended(tuned):
    folder, tune, _ = tuned
    entries = len(journal(folder / "run"))
    (folder / "code/helper.py").write_text(HELPER.replace("0.3", "0.4"))
    assert "changed since" in (refused := tune("--budget", "60epochs", code=2).stderr)
    assert "helper.py" in refused and "--code-changed" in refused
    assert "epochs was 6 and is now 7" in tune("--epochs", 7, code=2).stderr
    assert len(journal(folder / "run")) == entries
    assert "was changed" in tune("--budget", "60epochs", "--code-changed").stdout
    assert landrace.open_run(folder / "run").clean() > 0
    assert len(list(folder.glob("run/checkpoints/*/*"))) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import no_such_module", "ModuleNotFoundError"),
        ("def train(job): ...\nspaces = {}", "defines no `space`. Did you mean spaces?"),
        ("def train(): ...\nspace = {}", "one argument"),
        ("import landrace\nlandrace.run_tuning(len, {}, 'x')", "__main__"),
    ],
)
def test_a_file_that_cannot_be_tuned_says_why_and_leaves_nothing(tmp_path, text, message):
    (tmp_path / "mine.py").write_text(text)
    words = ("tune", tmp_path / "mine.py", "--out", tmp_path / "run")
    assert message in cli(*words, code=2, tracebacks=True).stderr
    assert not (tmp_path / "run").exists()


def test_the_manuals_python_runs(tmp_path):
    (tmp_path / "script.py").write_text(example("tuning.md", "run_tuning"))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    assert yaml.safe_load((tmp_path / "models/mine/genes.yaml").read_text()).keys() == {"rate"}


@pytest.mark.parametrize(
    "name", [pytest.param("pytorch/digits.py", marks=pytest.mark.long), "scikit-learn/boosting.py"]
)
def test_an_example_is_tuned_and_its_winner_loads(name, tmp_path):
    words = ["--epochs", 6, "--budget", "40epochs", "--workers", 1, "--set", "threads=1"]
    status = cli_json("tune", ROOT / "examples" / name, "--out", tmp_path / "run", *words)
    winner = next(c for c in status["candidates"] if c["id"] == status["winner"])
    assert winner["extras"]["val_accuracy"] > 0.9
    landrace.open_run(tmp_path / "run").export(tmp_path / "best")
    (file,) = (tmp_path / "best/files").iterdir()
    assert "model" in torch.load(file) if "torch" in name else joblib.load(file).n_estimators == 60
