"""Give a tested model's MLflow run its figures, its tables and its dataset."""

import json
from typing import Any

import pandas
from mlflow.entities import Dataset, DatasetInput, InputTag

from landrace.runs.manifest import Manifest
from landrace.runs.predictions import Predictions
from landrace.runs.state import RunState
from landrace.runs.summary import ModelSummary
from landrace.runs.training import Training

_DONE_TAG = "landrace.evidence"


def dataset_of(state: RunState) -> Dataset:
    data = state.head.data
    profile = {"images": data.images, "classes": len(data.classes), **data.totals._asdict()}
    source = json.dumps({"tags": {"fingerprint": data.fingerprint}})
    return Dataset(data.name, data.fingerprint, "code", source, profile=json.dumps(profile))


def _predictions(state: RunState, training: Training, file_names: bool) -> pandas.DataFrame:
    """The most confident mistakes first. An image's number is its place in `split.json`."""
    found, classes = Predictions.read(state.store, training.predictions_file), state.classes
    images = Manifest.read(state.store).images if file_names else []
    columns = {
        "image": [
            images[row].path.encode(errors="replace").decode() if images else row
            for row in found.rows
        ],
        "label": [classes[label] for label in found.labels],
        "predicted": [classes[label] for label in found.predicted],
        "correct": found.correct,
        "confidence": found.probabilities.max(1).round(4),
    }
    return pandas.DataFrame(columns).sort_values(["correct", "confidence"], ascending=[True, False])


def log_evidence(
    client: Any,
    state: RunState,
    training: Training,
    run: str,
    shown: ModelSummary,
    file_names: bool,
) -> None:
    if _DONE_TAG in client.get_run(run).data.tags:
        return
    client.log_inputs(
        run, [DatasetInput(dataset_of(state), [InputTag("mlflow.data.context", "test")])]
    )
    for name, figure in shown.figures.items():
        client.log_text(run, figure, name)
    tables = {
        "per_class.json": pandas.DataFrame(shown.per_class).round(4),
        "test_predictions.json": _predictions(state, training, file_names),
    }
    # MLflow's own `log_table` would add the rows again if this were cut off and repeated.
    for name, table in tables.items():
        client.log_text(run, table.to_json(orient="split", index=False), name)
    listed = [{"path": name, "type": "table"} for name in tables]
    client.set_tag(run, "mlflow.loggedArtifacts", json.dumps(listed))
    client.set_tag(run, _DONE_TAG, "logged")
