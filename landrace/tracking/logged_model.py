"""Log a tested model in MLflow, with its scores, so that it can be served without torch."""

import re
import tempfile
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mlflow.pyfunc
from mlflow.entities import LoggedModelOutput, Metric
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, Schema
from mlflow.types.schema import Array, Object, Property

import landrace
from landrace.deploy.folder import ONNX, RECIPE, WEIGHTS
from landrace.runs.earlier import EarlierModel
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.tracking.evidence import dataset_of

MODEL_TAG, WEIGHTS_TAG = "landrace.model_id", "landrace.weights"
_NEEDED = "onnxruntime numpy pandas pillow pillow-heif pyyaml psutil filelock msgspec".split()
_NEEDED_WITHOUT_ONNX = "torch timm safetensors pydantic scipy".split()


def _signature() -> ModelSignature:
    answer = {"label": "string", "confidence": "double"}
    outputs = [
        *(ColSpec(kind, name, required=False) for name, kind in answer.items()),
        ColSpec("string", "error"),
        ColSpec("boolean", "familiar", required=False),
        ColSpec(Array(Object([Property(*each) for each in answer.items()])), "top"),
    ]
    return ModelSignature(Schema([ColSpec("binary", "image")]), Schema(outputs))


def _upload(client: Any, state: RunState, training: Training, run: str, model: Any) -> str:
    """Returns the name that a run which continues from these weights gives them."""
    from landrace.deploy.complete import write_model_folder

    # MLflow would like an example input, which here would be one of the user's images.
    warnings.filterwarnings("ignore", ".*input example")
    with tempfile.TemporaryDirectory() as scratch:
        folder, packed = Path(scratch, "landrace_model"), Path(scratch, "packed")
        folder.mkdir()
        info = write_model_folder(state, training, folder, brief=True)
        needed = _NEEDED + _NEEDED_WITHOUT_ONNX * (ONNX not in info.onnx)
        # The code travels with the model, since serving may be where landrace is not installed.
        mlflow.pyfunc.save_model(
            str(packed),
            loader_module="landrace.tracking.pyfunc",
            data_path=str(folder),
            code_paths=[str(Path(landrace.__file__).parent)],
            signature=_signature(),
            pip_requirements=[f"{name}=={version(name).split('+')[0]}" for name in needed],
            mlflow_model=Model(run_id=run, model_id=model.model_id),
        )
        client.log_model_artifacts(model.model_id, str(packed))
        client.log_artifact(run, str(folder / RECIPE))
    return EarlierModel.name_for(info.checksums[WEIGHTS])


def log_model(
    client: Any, state: RunState, training: Training, run: str, name: str
) -> dict[str, str]:
    """Once for each run. Returns the run's tags, which then name the model and its weights."""
    found = client.get_run(run)
    if MODEL_TAG in found.data.tags:
        return dict(found.data.tags)
    assert training.test
    params = {"family": training.family, "network": training.recipe.network.label}
    name = re.sub(r"[^\w-]+", "-", name)
    for other in client.search_logged_models([found.info.experiment_id], f"name='{name}'"):
        if other.source_run_id == run:
            # A mirror was stopped while it logged this.
            client.delete_logged_model(other.model_id)
    model = client.create_logged_model(found.info.experiment_id, name, run, params=params)
    try:
        tags = {
            WEIGHTS_TAG: _upload(client, state, training, run, model),
            MODEL_TAG: model.model_id,
        }
    except Exception:
        client.delete_logged_model(model.model_id)
        raise
    scores = {f"test_{score}": getattr(training.test, score) for score in training.test.intervals}
    scores["parameters"] = training.parameters
    data, time = dataset_of(state), int(1000 * max(training.updated, training.created)) + 1
    about = {"model_id": model.model_id, "dataset_name": data.name, "dataset_digest": data.digest}
    client.log_batch(run, [Metric(k, v, time, training.epochs, **about) for k, v in scores.items()])
    client.log_outputs(run, [LoggedModelOutput(model.model_id, training.epochs)])
    client.finalize_logged_model(model.model_id, "READY")
    for key, value in tags.items():
        client.set_tag(run, key, value)
    return tags
