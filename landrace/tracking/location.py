"""Where a run is mirrored in MLflow."""

import json
import os
from pathlib import Path
from typing import Any

from landrace.runs.state import RunState
from landrace.util.cache_folder import cache_folder
from landrace.util.seeds import digest

INDEX = "mlflow.json"
VIEW_KEY = "landrace"
_COLUMNS = {
    "metrics": "val_score epochs_trained test_accuracy parameters",
    "params": "family image_size optimizer learning_rate parents",
    "tags": "role",
}
# Sorting by a metric also lays the candidates out flat, instead of folded into their search.
_VIEW = {
    "orderByKey": "metrics.`val_score`",
    "orderByAsc": False,
    "selectedColumns": [f"{k}.`{n}`" for k, names in _COLUMNS.items() for n in names.split()],
}
EXPERIMENT_TAGS = {
    # Without this the UI opens in its view for language models.
    "mlflow.experimentKind": "custom_model_development",
    f"mlflow.sharedViewState.{VIEW_KEY}": json.dumps(_VIEW),
}


def embedded_folder(state: RunState) -> Path:
    """SQLite cannot live on S3, so such a run's database is rebuilt in the cache."""
    return state.store.folder or cache_folder("mlflow", digest(state.head.id))


def embedded_uri(state: RunState) -> str:
    path = (embedded_folder(state) / "mlflow.db").as_posix()
    return "sqlite:///" + path.replace("%", "%25").replace("?", "%3F")


def mirror_target(state: RunState) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or embedded_uri(state)


def read_index(state: RunState) -> dict[str, Any]:
    """The MLflow ids that the mirror last wrote down."""
    try:
        return dict(json.loads(state.store.read(INDEX)))
    except (FileNotFoundError, ValueError):
        return {}
