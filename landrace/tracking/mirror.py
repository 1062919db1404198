"""The process that follows a journal, and mirrors it into MLflow."""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from filelock import FileLock

from landrace.runs.state import RunState, read_any_run
from landrace.runs.tuning import TuningState
from landrace.tracking.classifiers import ClassifierMirror
from landrace.tracking.location import INDEX, embedded_folder, embedded_uri, read_index
from landrace.tracking.process import TARGET_VARIABLE
from landrace.tracking.tuning import TuningMirror
from landrace.tracking.writer import Writer
from landrace.util.cache_folder import cache_folder
from landrace.util.machine import collect_garbage_rarely
from landrace.util.seeds import digest

_POLL_SECONDS = 3


def mirror_of(state: RunState | TuningState, uri: str) -> Writer[Any]:
    return (
        TuningMirror(state, uri) if isinstance(state, TuningState) else ClassifierMirror(state, uri)
    )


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
    state = read_any_run(location)

    def sync(mirror: Writer[Any]) -> None:
        index = mirror.sync()
        if keep_index and index != read_index(state):
            state.store.write(INDEX, json.dumps(index).encode())

    with FileLock(cache_folder("locks") / f"{digest(state.head.id, uri)}.lock"):
        mirror = mirror_of(state, uri)
        sync(mirror)
        while not finishing.wait(_POLL_SECONDS):
            if state.refresh():
                sync(mirror)
        state.refresh()
        if uri == embedded_uri(state) and not Path(embedded_folder(state), "mlflow.db").exists():
            sys.exit("its database was deleted")
        # A fresh look, in case runs were deleted behind our back.
        sync(mirror := mirror_of(state, uri))
    for problem in mirror.problems.values():
        sys.exit(f"it has the scores, but refused files or models: {problem}")


if __name__ == "__main__":
    collect_garbage_rarely()
    _follow(sys.argv[1], os.environ[TARGET_VARIABLE], "--no-index" not in sys.argv[2:])
    os._exit(0)
