"""Find a run's checkpoint files. Each is `checkpoints/TRAINING/epoch-N.safetensors`."""

import json
import math
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
from safetensors import SafetensorError, safe_open

from landrace.runs.records import Checkpoint, Epoch
from landrace.util.store import Store

FOLDER = "checkpoints"
CHECKPOINT_FORMAT = "1"
_NAME = re.compile(rf"{FOLDER}/(.+)/epoch-(\d+)\.safetensors")
_FORMAT_1_NAME = re.compile(rf"{FOLDER}/([^/]+)\.safetensors")


def file_name(checkpoint: Checkpoint) -> str:
    return f"{FOLDER}/{checkpoint.training}/epoch-{checkpoint.epoch}.safetensors"


def format_1_name(training: str) -> str:
    """Format 1 kept one file for each training, at whatever epoch it had reached."""
    return f"{FOLDER}/{training}.safetensors"


def parse_name(name: str) -> tuple[str, int | None] | None:
    """A file's training and epoch, or None if it is no checkpoint. Format 1's have no epoch."""
    if match := _NAME.fullmatch(name):
        return match[1], int(match[2])
    return (match[1], None) if (match := _FORMAT_1_NAME.fullmatch(name)) else None


@dataclass
class LoadedCheckpoint:
    """A checkpoint's tensors, and the epochs that led to them."""

    tensors: dict[str, Any]
    history: list[Epoch]
    file: str

    @property
    def weights(self) -> dict[str, Any]:
        """The network's own tensors, without the optimizer's."""
        return model_weights(self.tensors)


def model_weights(tensors: dict[str, Any]) -> dict[str, Any]:
    return {name[6:]: value for name, value in tensors.items() if name.startswith("model/")}


def checkpoint_metadata(history: list[Epoch]) -> dict[str, str]:
    return {"format": CHECKPOINT_FORMAT, "history": json.dumps(list(map(asdict, history)))}


def _load(store: Store, name: str, framework: str) -> LoadedCheckpoint | None:
    try:
        with store.local(name) as path, safe_open(path, framework) as file:
            # Copies, since the file may be gone once this block ends.
            tensors = {key: deepcopy(file.get_tensor(key)) for key in file.keys()}  # noqa: SIM118
            history = [Epoch(**epoch) for epoch in json.loads(file.metadata()["history"])]
    except (FileNotFoundError, SafetensorError):
        return None
    return LoadedCheckpoint(tensors, history, name)


def load_latest(
    store: Store, training: str, framework: Literal["pt", "np"], up_to: float = math.inf
) -> LoadedCheckpoint | None:
    """A training's latest whole checkpoint of at most `up_to` epochs, as torch or NumPy tensors."""
    found = (parse_name(name) for name in store.names(f"{FOLDER}/{training}"))
    epochs = sorted(
        (each[1] for each in found if each and each[1] and each[1] <= up_to), reverse=True
    )
    for name in [*(file_name(Checkpoint(training, e)) for e in epochs), format_1_name(training)]:
        if (loaded := _load(store, name, framework)) and len(loaded.history) <= up_to:
            return loaded
    return None


def ensemble_weights(members: Sequence[LoadedCheckpoint]) -> dict[str, Any]:
    """The NumPy tensors of `landrace.models.build.Ensemble`."""
    temperatures = np.array([member.history[-1].temperature for member in members], np.float32)
    return {"temperatures": temperatures} | {
        f"members.{number}.{name}": value
        for number, member in enumerate(members)
        for name, value in member.weights.items()
    }
