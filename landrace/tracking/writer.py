"""Write one run into one MLflow. It finds what is there by its tags, so it can start anywhere."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Generic

from landrace.runs.base_state import BaseState
from landrace.runs.recorder import State
from landrace.tracking.location import embedded_folder, embedded_uri, experiment_tags
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import last_line
from landrace.util.files import atomic_write
from landrace.util.guards import without_secrets
from landrace.util.seeds import digest

RUN_TAG, CANDIDATE_TAG, SYNCED_TAG = "landrace.run", "landrace.candidate", "landrace.synced"
PROBLEM_TAG, DESCRIPTION_TAG = "landrace.problem", "mlflow.note.content"
NAME_TAG, _DESCRIBED_TAG = "mlflow.runName", "landrace.described"
_STATUS = {"running": "RUNNING", "failed": "FAILED", "interrupted": "KILLED"}
_UNSAFE_IN_A_KEY = re.compile(r"[^\w\-. ]")


def _prepare_database(state: BaseState) -> None:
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


def _key(name: str) -> str:
    """MLflow refuses many characters that a user's names may have."""
    return _UNSAFE_IN_A_KEY.sub("_", name).replace("..", "_").lstrip(".")[:250] or "_"


def experiment_name(name: str, uri: str) -> str:
    """Databricks wants a path in its workspace."""
    return f"/Shared/{name}" if uri.startswith("databricks") and name[0] != "/" else name


class Writer(Generic[State]):
    """A parent run, and a child run for each candidate."""

    def __init__(self, state: State, uri: str) -> None:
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
        self._titles: dict[str, str] = {}
        self.problems: dict[str, str] = {}
        """For each run, what MLflow refused of its artifacts or its model."""
        self._flagged: set[str] = set()
        token, query = None, f"tags.`{RUN_TAG}` = '{digest(state.head.id)}'"
        while True:
            page = self.client.search_runs([self._experiment], query, page_token=token)
            for run in page:
                name = run.data.tags.get(CANDIDATE_TAG, "")
                self._runs[name], self._titles[name] = run.info.run_id, run.info.run_name
                self._synced[name] = run.data.tags.get(SYNCED_TAG, "")
                if PROBLEM_TAG in run.data.tags:
                    self._flagged.add(name)
            if not (token := page.token):
                break

    def _find_experiment(self) -> str:
        name = self.state.start.mlflow.experiment
        if not (name or self._embedded) and (given := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            return given
        name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or self.state.name
        name = experiment_name(name, self.uri)
        if found := self.client.get_experiment_by_name(name):
            if found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            return str(found.experiment_id)
        place = embedded_folder(self.state) / "mlflow-artifacts"
        if not self._embedded and self.uri.startswith("sqlite:///"):
            # MLflow would keep the models in whichever folder the first search ran in.
            place = Path(self.uri.removeprefix("sqlite:///")).absolute().with_name("mlruns")
        location = place.as_uri() if self.uri.startswith("sqlite:///") else None
        return str(self.client.create_experiment(name, location, experiment_tags(self.state)))

    def _run(self, name: str, title: str, started: float) -> str:
        if name not in self._runs:
            tags = self.state.start.mlflow.tags | {RUN_TAG: digest(self.state.head.id)}
            if name:
                tags |= {CANDIDATE_TAG: name, "mlflow.parentRunId": self._runs[""]}
            run = self.client.create_run(self._experiment, int(started * 1000), tags, title)
            self._runs[name], self._titles[name] = run.info.run_id, title
        return self._runs[name]

    def _sparing_edits(self, name: str, tags: dict[str, Any]) -> dict[str, Any]:
        """Without a description or a name, if someone has typed their own in MLflow."""
        tags = dict(tags)
        if self._titles.get(name) == tags.get(NAME_TAG) or name not in self._titles.get(name, ""):
            tags.pop(NAME_TAG, None)
        if text := tags.pop(DESCRIPTION_TAG, "")[:5000]:
            found = self.client.get_run(self._runs[name]).data.tags
            there = found.get(DESCRIPTION_TAG)
            if not there or digest(there) == found.get(_DESCRIBED_TAG):
                tags |= {DESCRIPTION_TAG: text, _DESCRIBED_TAG: digest(text)}
        self._titles[name] = tags.get(NAME_TAG, self._titles.get(name, ""))
        return tags

    def _log(
        self, name: str, metrics: list[Any], params: dict[str, Any], tags: dict[str, Any]
    ) -> None:
        from mlflow.entities import Metric, Param, RunTag

        tags = self._sparing_edits(name, tags)
        self.client.log_batch(
            self._runs[name],
            [
                Metric(_key(key), float(value), int(time * 1000), step)
                for key, value, time, step in metrics
            ],
            [Param(_key(key), str(value)[:6000]) for key, value in params.items()],
            [RunTag(key, str(value)[:5000]) for key, value in tags.items()],
        )

    def _is_current(self, name: str, mark: str) -> bool:
        """What an earlier mirror was refused is tried once more."""
        return self._synced.get(name) == mark and name not in self._flagged - self.problems.keys()

    @contextmanager
    def _unless_refused(self, name: str) -> Iterator[None]:
        """Artifacts and the registry have rights of their own, and the rest can do without them."""
        try:
            yield
        except Exception as error:
            self.problems[name] = without_secrets(last_line(error))[:500]
            self.client.set_tag(self._runs[name], PROBLEM_TAG, self.problems[name])
            self._flagged.add(name)
        else:
            self.problems.pop(name, None)
            if name in self._flagged:
                self.client.delete_tag(self._runs[name], PROBLEM_TAG)
                self._flagged.remove(name)

    def _seal(self, name: str, standing: str, ended: float, mark: str) -> None:
        if (status := _STATUS.get(standing, "FINISHED")) == "RUNNING":
            self.client.update_run(self._runs[name], status)
        else:
            self.client.set_terminated(self._runs[name], status, int(ended * 1000))
        self.client.set_tag(self._runs[name], SYNCED_TAG, mark)
        self._synced[name] = mark

    def _sync_children(self) -> None:
        raise NotImplementedError

    def _parent_facts(self) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        """Its metrics, parameters and tags."""
        raise NotImplementedError

    def _parent_files(self) -> dict[str, str]:
        """For each name in MLflow, the file in the run."""
        raise NotImplementedError

    def _sync_parent(self) -> None:
        state = self.state
        files = {
            name: state.store.read(source).decode()
            for name, source in self._parent_files().items()
            if state.ending and state.store.exists(source)
        }
        metrics, params, tags = self._parent_facts()
        if self._is_current("", mark := f"{state.journal.length} {digest(tags, *files.values())}"):
            return
        if state.gpu_seconds:
            metrics.append(
                ("gpu_hours", state.gpu_seconds / 3600, state.time, state.journal.length)
            )
        tags |= {"state": state.ending or "running", "role": state.head.command}
        self._log("", metrics, params, tags | ({"budget": state.budget} if state.budget else {}))
        with self._unless_refused(""):
            for name, text in files.items():
                self.client.log_text(self._runs[""], text, name)
        self._seal("", state.ending or "running", state.time, mark)

    def sync(self) -> dict[str, Any]:
        """Returns the ids of what is now in MLflow."""
        state = self.state
        title = state.store.name if state.head.command != "train" else "train"
        self._run("", title, state.head.time)
        self._sync_children()
        self._sync_parent()
        runs = {name: run for name, run in self._runs.items() if name}
        place = {"tracking_uri": without_secrets(self.uri), "experiment": self._experiment}
        return place | {"parent": self._runs[""], "runs": runs}
