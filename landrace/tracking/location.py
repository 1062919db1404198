"""Where a run is mirrored in MLflow."""

import json
import os
from pathlib import Path
from typing import Any

from landrace.runs.base_state import BaseState
from landrace.runs.events import TuningCreated
from landrace.util.cache_folder import cache_folder
from landrace.util.seeds import digest

INDEX = "mlflow.json"
VIEW_KEY = "landrace"
ORDER_METRIC = "standing"
"""It puts the winner first, then the champions, and then the rest by their score."""
_COLUMNS = {
    "metrics": "val_score epochs_trained test_accuracy parameters",
    "params": "family image_size optimizer learning_rate parents",
    "tags": "role",
}
# Sorting by a metric also lays the candidates out flat, instead of folded into their search.
_VIEW = {"orderByKey": f"metrics.`{ORDER_METRIC}`", "orderByAsc": False}


def experiment_tags(state: BaseState) -> dict[str, str]:
    columns = {kind: names.split() for kind, names in _COLUMNS.items()}
    if isinstance(state.head, TuningCreated):
        columns |= {"metrics": columns["metrics"][:2], "params": list(state.head.space)[:12]}
    shown = [f"{kind}.`{name}`" for kind, names in columns.items() for name in names]
    return {
        # Without this the UI opens in its view for language models.
        "mlflow.experimentKind": "custom_model_development",
        f"mlflow.sharedViewState.{VIEW_KEY}": json.dumps(_VIEW | {"selectedColumns": shown}),
    }


def embedded_folder(state: BaseState) -> Path:
    """SQLite cannot live on S3, so such a run's database is rebuilt in the cache."""
    return state.store.folder or cache_folder("mlflow", digest(state.head.id))


def embedded_uri(state: BaseState) -> str:
    path = (embedded_folder(state) / "mlflow.db").as_posix()
    return "sqlite:///" + path.replace("%", "%25").replace("?", "%3F")


def mirror_target(state: BaseState) -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or embedded_uri(state)


def read_index(state: BaseState) -> dict[str, Any]:
    """The MLflow ids that the mirror last wrote down."""
    try:
        return dict(json.loads(state.store.read(INDEX)))
    except (FileNotFoundError, ValueError):
        return {}
