"""Try whether a team's MLflow takes what a search would send it."""

import os
from uuid import uuid4

from landrace.tracking.writer import experiment_name


def try_mlflow(uri: str) -> None:
    """It raises what MLflow does. The run that it logs is deleted again."""
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "20")
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
    import mlflow

    mlflow.set_tracking_uri(uri)
    client = mlflow.MlflowClient()
    name = experiment_name(os.environ.get("MLFLOW_EXPERIMENT_NAME") or "landrace-check", uri)
    experiment = os.environ.get("MLFLOW_EXPERIMENT_ID")
    if not experiment and (found := client.get_experiment_by_name(name)):
        experiment = found.experiment_id
    run = client.create_run(experiment or client.create_experiment(name), run_name="landrace check")
    try:
        client.log_text(run.info.run_id, uuid4().hex, "check.txt")
    finally:
        client.set_terminated(run.info.run_id)
        client.delete_run(run.info.run_id)
