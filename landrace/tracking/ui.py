"""Serve the MLflow UI for one run, on loopback."""

import logging
import os
import socket
import sqlite3
import time
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from landrace.runs.base_state import BaseState
from landrace.runs.lease import is_held, read_lease
from landrace.tracking.location import VIEW_KEY, embedded_folder, embedded_uri, read_index
from landrace.tracking.process import MirrorProcess
from landrace.util.errors import InputError, LandraceError

DEFAULT_PORTS = range(5000, 5020)


def _listen(port: int | None) -> socket.socket:
    for option in DEFAULT_PORTS if port is None else [port]:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", option))
    raise InputError(f"Port {port or DEFAULT_PORTS[0]} is in use. Choose another with --port.")


def _experiment(state: BaseState) -> str | None:
    database = (embedded_folder(state) / "mlflow.db").as_uri() + "?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(database, uri=True)) as connection:
        query = "SELECT experiment_id FROM runs ORDER BY start_time DESC LIMIT 1"
        return next((str(number) for (number,) in connection.execute(query)), None)
    return None


def serve(state: BaseState, port: int | None, announce: Callable[[str], None]) -> None:
    """It runs in this process, so that no server is left behind however this one ends."""
    uri, running = embedded_uri(state), is_held(read_lease(state.store))
    with _listen(port) as listener, ExitStack() as stack:
        # A driver on this machine that writes this database is its only writer.
        if not (running and state.start.tracking_uri == uri and _experiment(state)):
            mirror = MirrorProcess(state, uri, read_index(state).get("tracking_uri") in (uri, None))
            stack.callback(mirror.stop)
            if not running and (problem := mirror.finish(None)):
                raise LandraceError(f"The MLflow database could not be built: {problem}")
        deadline = time.monotonic() + 120
        while not (experiment := _experiment(state)):
            if time.monotonic() > deadline:
                raise LandraceError("The MLflow database is not ready. Try again in a minute.")
            time.sleep(0.5)
        os.environ.update(
            _MLFLOW_SERVER_FILE_STORE=uri,
            _MLFLOW_SERVER_REGISTRY_STORE=uri,
            _MLFLOW_SERVER_ARTIFACT_ROOT=(embedded_folder(state) / "mlflow-artifacts").as_uri(),
            _MLFLOW_SGI_NAME="uvicorn",
            MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
            MLFLOW_LOGGING_LEVEL="ERROR",
        )
        warnings.filterwarnings("ignore", module="mlflow")
        # The UI asks for these first, and then falls back by itself.
        handlers = logging.getLogger("mlflow.server.handlers")
        handlers.addFilter(lambda record: "presigned" not in record.getMessage())
        import uvicorn
        from mlflow.server.fastapi_app import app

        view = f"#/experiments/{experiment}/runs?workflowType=machine_learning"
        announce(
            f"http://127.0.0.1:{listener.getsockname()[1]}/{view}&viewStateShareKey={VIEW_KEY}"
        )
        uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
