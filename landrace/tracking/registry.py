"""Log a champion or reference as an MLflow model, and register it."""

import re
import tempfile
import warnings
from importlib.metadata import version
from math import sqrt
from pathlib import Path
from statistics import stdev
from typing import Any

import mlflow.pyfunc
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

import landrace
from landrace.deploy.write import write_model_folder
from landrace.runs.records import Role
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.util.errors import LandraceError

ALIAS = "champion"
_NEEDED = "torch timm safetensors numpy pandas pillow pillow-heif pydantic pyyaml psutil filelock"
_NEEDED += " msgspec typing-extensions"
# A version that does not say how many seeds it had is given the benefit of the doubt.
_MOST_SEEDS = 5
_MISSING = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND")


def model_name(state: RunState, training: Training) -> str:
    """Such as `beans-1a2b3c-resnet`."""
    data = state.head.data
    own = re.sub(r"[^\w.-]+", "-", data.name).strip("-")
    base = state.start.mlflow.model_name or f"{own}-{data.fingerprint[:6]}"
    kind = f"paper-{training.id}" if training.role is Role.REFERENCE else training.family
    # In Unity Catalog's names a dot divides the parts, and a timm model's name has one.
    return f"{base}-{kind.replace('.', '_') if base.count('.') == 2 else kind}"


def _log_model(client: Any, state: RunState, training: Training, run: str) -> None:
    # MLflow would like an example input, which here would be one of the user's images.
    warnings.filterwarnings("ignore", ".*input example")
    outputs = [
        ColSpec("string", "label", required=False),
        ColSpec("double", "confidence", required=False),
    ]
    signature = ModelSignature(
        Schema([ColSpec("binary", "image")]), Schema([*outputs, ColSpec("string", "error")])
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder, packed = Path(scratch, "landrace_model"), Path(scratch, "packed")
        folder.mkdir()
        write_model_folder(state, training, folder)
        # The code travels with the model, since serving may be where landrace is not installed.
        mlflow.pyfunc.save_model(
            str(packed),
            loader_module="landrace.tracking.pyfunc",
            data_path=str(folder),
            code_paths=[str(Path(landrace.__file__).parent)],
            signature=signature,
            pip_requirements=[f"{n}=={version(n).split('+')[0]}" for n in _NEEDED.split()],
        )
        client.log_artifacts(run, str(packed), "model")
        client.log_artifact(run, str(folder / "recipe.yaml"))


def _unless_missing(fetch: Any, *arguments: str) -> Any:
    try:
        return fetch(*arguments)
    except MlflowException as error:
        if error.error_code not in _MISSING:
            raise
        return None


def log_and_register(client: Any, state: RunState, training: Training, run: str) -> None:
    """Log its model in its MLflow run, register that, and move the alias if it has earned it."""
    found = client.get_run(run)
    if found.data.tags.get("landrace.model") != str(training.epochs):
        _log_model(client, state, training, run)
        client.set_tag(run, "landrace.model", training.epochs)
    if not state.start.mlflow.register:
        return
    name = model_name(state, training)
    if mlflow.get_registry_uri().startswith(("databricks-uc", "uc:")) and name.count(".") != 2:
        raise LandraceError(
            "Unity Catalog needs a name in three parts. "
            "Give mlflow.model_name=CATALOG.SCHEMA.NAME, or mlflow.register=false."
        )
    if not _unless_missing(client.get_registered_model, name):
        client.create_registered_model(name)
    protocol = f"{state.head.data.fingerprint} {state.metric}"
    scores = [seed.val_score or 0.0 for seed in training.seeds]
    tags = {
        "data_and_score": protocol,
        "val_score": repr(training.mean_score),
        "seeds": str(len(scores)),
        "val_score_sd": repr(stdev(scores) if scores[1:] else 0.0),
    }
    # Databricks can search versions only by their name.
    quote = '"' if "'" in name else "'"
    own = [v for v in client.search_model_versions(f"name={quote}{name}{quote}") if v.run_id == run]
    source = f"{found.info.artifact_uri}/model"
    entry = own[0] if own else client.create_model_version(name, source, run, tags)
    for key, value in tags.items() if own else ():
        client.set_model_version_tag(name, entry.version, key, value)
    holder = _unless_missing(client.get_model_version_by_alias, name, ALIAS)
    images = state.head.data.totals.validation
    if not holder or (
        holder.tags.get("data_and_score") == protocol and _beats(tags, holder.tags, images)
    ):
        client.set_registered_model_alias(name, ALIAS, entry.version)


def _beats(new: dict[str, str], holder: dict[str, str], validation_images: int) -> bool:
    """A mean over fewer seeds than the holder's must lead it by two standard errors."""
    score, seeds = float(holder["val_score"]), int(holder.get("seeds", _MOST_SEEDS))
    lead = float(new["val_score"]) - score
    if int(new["seeds"]) >= seeds:
        return lead > 0
    # A few seeds can agree by chance, so the spread is at least that of scoring so few images.
    variance = max(
        float(holder.get("val_score_sd", 0)) ** 2, score * (1 - score) / validation_images
    )
    return lead > 2 * sqrt(variance * (1 / int(new["seeds"]) + 1 / seeds))
