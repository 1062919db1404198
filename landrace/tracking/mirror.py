"""Mirror a journal into MLflow. It finds what is there by its tags, so it can start anywhere."""

import json
import os
import sqlite3
import sys
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

from filelock import FileLock

from landrace.runs.layout import COMPARISON, REPORT, SHARED_REPORT
from landrace.runs.records import Role
from landrace.runs.state import RunState, read_run
from landrace.runs.training import Training
from landrace.tracking.location import (
    EXPERIMENT_TAGS,
    INDEX,
    embedded_folder,
    embedded_uri,
    read_index,
)
from landrace.tracking.process import TARGET_VARIABLE
from landrace.util.cache_folder import cache_folder
from landrace.util.files import atomic_write
from landrace.util.guards import without_secrets
from landrace.util.machine import collect_garbage_rarely
from landrace.util.seeds import digest

RUN_TAG, CANDIDATE_TAG, SYNCED_TAG = "landrace.run", "landrace.candidate", "landrace.synced"
_POLL_SECONDS = 3
_STATUS = {"running": "RUNNING", "failed": "FAILED", "interrupted": "KILLED"}
_CURVES = ("train_loss", "val_loss", "val_accuracy", "val_macro_f1")


def _prepare_database(state: RunState) -> None:
    """A database that is half made or belongs to another folder is worse than none."""
    from mlflow.store.db.utils import _initialize_tables
    from sqlalchemy import URL, create_engine

    folder = embedded_folder(state)
    path = folder / "mlflow.db"
    if path.exists():
        try:
            with closing(sqlite3.connect(path, timeout=30)) as database:
                places = database.execute("SELECT artifact_location FROM experiments").fetchall()
            ours = [place for (place,) in places if place.endswith("/mlflow-artifacts")]
            if not ours or (folder / "mlflow-artifacts").as_uri() in ours:
                return
        except sqlite3.DatabaseError as error:
            if "locked" in str(error):
                raise
        path.rename(folder / f"mlflow-{digest(path.stat().st_mtime_ns)[:6]}.old.db")
    # Making the tables takes seconds of migrations, so one empty database serves every run.
    from importlib.metadata import version

    empty = cache_folder("mlflow") / f"empty-{version('mlflow')}.db"
    if not empty.exists():
        with atomic_write(empty) as scratch:
            engine = create_engine(URL.create("sqlite", database=str(scratch)))
            _initialize_tables(engine)
            engine.dispose()
    with atomic_write(path) as scratch:
        scratch.write_bytes(empty.read_bytes())


def _parameters(training: Training) -> dict[str, Any]:
    recipe = training.recipe.to_dict()
    settings = {
        k: v for k, v in recipe.items() if k not in ("network", "data", "searched_on", "members")
    }
    shape = {"family": training.family, "network": training.recipe.network.label}
    return (
        settings | shape | training.shown_genes | {"parents": " ".join(training.parents) or "none"}
    )


def _final_metrics(training: Training) -> dict[str, float]:
    metrics = {"parameters": training.parameters, "macs": training.macs}
    found = metrics | {
        "epochs_trained": training.epochs,
        "train_seconds": training.seconds,
        "latency_ms": training.latency_ms,
        "cv_accuracy": training.history[-1].cv_accuracy if training.history else None,
        "cv_loss": training.history[-1].cv_loss if training.history else None,
        "micro_batches": training.replayable_recipe.micro_batches,
        "mean_val_score": training.mean_score if len(training.seeds) > 1 else None,
    }
    if test := training.test:
        for name, (low, high) in test.intervals.items():
            found |= {
                f"test_{name}": getattr(test, name),
                f"test_{name}_low": low,
                f"test_{name}_high": high,
            }
    return {name: value for name, value in found.items() if value is not None}


class Mirror:
    """One run in one MLflow: a parent run, and a child run for each candidate and reference."""

    def __init__(self, state: RunState, uri: str) -> None:
        import mlflow

        self.state, self.uri = state, uri
        self._embedded = uri == embedded_uri(state)
        if self._embedded:
            _prepare_database(state)
            os.environ.pop("MLFLOW_REGISTRY_URI", None)
        mlflow.set_tracking_uri(uri)
        self.client = mlflow.MlflowClient()
        self._experiment = self._find_experiment()
        self._runs: dict[str, str] = {}
        self._synced: dict[str, str] = {}
        token, query = None, f"tags.`{RUN_TAG}` = '{digest(state.head.id)}'"
        while True:
            page = self.client.search_runs([self._experiment], query, page_token=token)
            for run in page:
                name = run.data.tags.get(CANDIDATE_TAG, "")
                self._runs[name] = run.info.run_id
                self._synced[name] = run.data.tags.get(SYNCED_TAG, "")
            if not (token := page.token):
                break

    def _find_experiment(self) -> str:
        name = self.state.start.mlflow.experiment
        if not (name or self._embedded) and (given := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            return given
        name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or self.state.head.data.name
        if found := self.client.get_experiment_by_name(name):
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        place = embedded_folder(self.state) / "mlflow-artifacts"
        location = place.as_uri() if self._embedded else None
        return str(self.client.create_experiment(name, location, EXPERIMENT_TAGS))

    def _run(self, name: str, title: str, started: float) -> str:
        if name not in self._runs:
            tags = self.state.start.mlflow.tags | {RUN_TAG: digest(self.state.head.id)}
            if name:
                tags |= {CANDIDATE_TAG: name, "mlflow.parentRunId": self._runs[""]}
            run = self.client.create_run(self._experiment, int(started * 1000), tags, title)
            self._runs[name] = run.info.run_id
        return self._runs[name]

    def _log(
        self, name: str, metrics: list[Any], params: dict[str, Any], tags: dict[str, Any]
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        self.client.log_batch(
            self._runs[name],
            [
                Metric(key, float(value), int(time * 1000), step)
                for key, value, time, step in metrics
            ],
            [Param(key, str(value)[:6000]) for key, value in params.items()],
            [RunTag(key, str(value)[:5000]) for key, value in tags.items()],
        )

    def _seal(self, name: str, status: str, ended: float, mark: str) -> None:
        if status == "RUNNING":
            self.client.update_run(self._runs[name], status)
        else:
            self.client.set_terminated(self._runs[name], status, int(ended * 1000))
        self.client.set_tag(self._runs[name], SYNCED_TAG, mark)
        self._synced[name] = mark

    def _retire_if_trained_on(self, training: Training) -> None:
        """A run that has test scores and a model stays the record of those weights.

        MLflow cannot take a metric back, so the weights that follow get a run of their own.
        """
        epochs, *_, tested = (self._synced.get(training.id) or "0 False").split()
        if tested != "True" or (training.test and training.epochs == int(epochs)):
            return
        run, name = self._runs.pop(training.id), f"{training.id} at epoch {epochs}"
        self.client.update_run(run, name=name)
        self.client.set_tag(run, "role", "earlier weights")
        self.client.set_tag(run, CANDIDATE_TAG, name)
        del self._synced[training.id]

    def _sync_training(self, training: Training) -> None:
        state, name = self.state, training.id
        standing = state.state_of(training)
        title = "winner" if training is state.winner else str(training.role)
        title = (
            "champion" if title == "candidate" and training in state.champions.values() else title
        )
        mark = f"{training.epochs} {standing} {title} {len(training.seeds)} {bool(training.test)}"
        if self._synced.get(name) == mark:
            return
        self._retire_if_trained_on(training)
        run = self._run(name, f"{name} {training.family}", training.created)
        # Times follow from the journal alone, so a point that is logged twice is stored once.
        done = int((self._synced.get(name) or "0").split()[0])
        curves = [
            (key, getattr(epoch, source), training.created + number / 1000, number)
            for number, epoch in enumerate(training.history[done:], done + 1)
            for key, source in (
                *zip(_CURVES, _CURVES, strict=True),
                ("val_score", f"val_{state.metric}"),
            )
        ]
        at = (max(training.updated, training.created), training.epochs)
        finals = [(key, value, *at) for key, value in _final_metrics(training).items()]
        tags = {"state": standing, "role": title} | (
            {"failure": training.failure} if training.failure else {}
        )
        self._log(name, curves + finals, _parameters(training), tags)
        if training.test and (title != "candidate" or state.head.command == "train"):
            from landrace.tracking.registry import log_and_register

            log_and_register(self.client, state, training, run)
        self._seal(name, _STATUS.get(standing, "FINISHED"), at[0], mark)

    def _sync_parent(self) -> None:
        state = self.state
        table = f"{COMPARISON}.md"
        private = self._embedded or state.start.mlflow.photographs
        sources = {REPORT: REPORT if private else SHARED_REPORT, table: table}
        files = {
            name: state.store.read(source).decode()
            for name, source in sources.items()
            if state.ending and state.store.exists(source)
        }
        mark = f"{state.journal.length} {len(files)} {digest(*files.values())}"
        if self._synced.get("") == mark:
            return
        metrics = [("candidates", len(state.candidates), state.time, len(state.timeline))]
        tags = {"state": state.ending or "running", "role": state.head.command}
        if (winner := state.winner) and winner.test:
            tags["winner"] = winner.id
            for score in ("accuracy", "macro_f1"):
                metrics.append(
                    (
                        f"winner_test_{score}",
                        getattr(winner.test, score),
                        state.time,
                        len(state.rounds),
                    )
                )
        tags |= {"budget": str(state.budget)} if state.budget else {}
        params = {key: getattr(state.head.data, key) for key in ("name", "fingerprint", "images")}
        params = {f"data_{key}": value for key, value in params.items()}
        params |= {
            key: value for key, value in state.head.settings.items() if key in ("strategy", "score")
        }
        self._log("", metrics, params, tags)
        for name, text in files.items():
            self.client.log_text(self._runs[""], text, name)
        self._seal("", _STATUS.get(state.ending or "running", "FINISHED"), state.time, mark)

    def sync(self) -> dict[str, Any]:
        """Returns the ids of what is now in MLflow."""
        state = self.state
        title = state.store.name if state.head.command != "train" else "train"
        self._run("", title, state.head.time)
        for training in state.with_role(Role.CANDIDATE, Role.REFERENCE):
            self._sync_training(training)
        self._sync_parent()
        runs = {name: run for name, run in self._runs.items() if name}
        place = {"tracking_uri": without_secrets(self.uri), "experiment": self._experiment}
        return place | {"parent": self._runs[""], "runs": runs}


def _follow(location: str, uri: str, keep_index: bool) -> None:
    finishing, driver = threading.Event(), os.dup(0)
    # On Windows, a read that waits on standard input itself would block the loading of libraries.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        while os.read(driver, 1):
            finishing.set()
        os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    # The driver restarts this process, which first looks at what a failed request left behind.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "30")
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
    state = read_run(location)

    def sync(mirror: Mirror) -> None:
        index = mirror.sync()
        if keep_index and index != read_index(state):
            state.store.write(INDEX, json.dumps(index).encode())

    with FileLock(cache_folder("locks") / f"{digest(state.head.id, uri)}.lock"):
        mirror = Mirror(state, uri)
        sync(mirror)
        while not finishing.wait(_POLL_SECONDS):
            if state.refresh():
                sync(mirror)
        state.refresh()
        if uri == embedded_uri(state) and not Path(embedded_folder(state), "mlflow.db").exists():
            sys.exit("its database was deleted")
        # A fresh look, in case runs were deleted behind our back.
        sync(Mirror(state, uri))


if __name__ == "__main__":
    collect_garbage_rarely()
    _follow(sys.argv[1], os.environ[TARGET_VARIABLE], "--no-index" not in sys.argv[2:])
    os._exit(0)
