"""A model's answers on the test and validation splits, as a run keeps them."""

import io
import json
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from landrace.runs.records import Checkpoint, ModelArtifact
from landrace.util.store import Store

FEATURE_IMAGES = 500


def predictions_name(model: ModelArtifact) -> str:
    members = (f"{member.training}-epoch-{member.epoch}" for member in model.members)
    return f"predictions/{'+'.join(members)}.json"


@dataclass
class Mistake:
    """A wrong answer that the report pictures."""

    index: int
    """Among the test images."""
    picture: str
    """A JPEG, in base64."""


@dataclass
class Predictions:
    """For each test image: its row in the manifest, its class and group, and the probabilities."""

    rows: NDArray[Any]
    labels: NDArray[Any]
    groups: NDArray[Any]
    probabilities: NDArray[Any]
    mistakes: list[Mistake] = field(default_factory=list)

    @classmethod
    def read(cls, store: Store, *files: str) -> "Predictions":
        """Several files are joined, as for the folds of a cross-validation."""
        parts = [json.loads(store.read(file)) for file in files]
        for fold, part in enumerate(parts):
            part["groups"] = np.array(part["groups"]) * len(parts) + fold
        names = ("rows", "labels", "groups", "probabilities")
        rows, labels, groups, odds = (np.concatenate([p[name] for p in parts]) for name in names)
        return cls(rows, labels, groups, odds, [Mistake(**each) for each in parts[0]["mistakes"]])

    def write(self, store: Store, file: str) -> None:
        content = {name: getattr(self, name).tolist() for name in ("rows", "labels", "groups")}
        content["probabilities"] = self.probabilities.tolist()
        store.write(
            file, json.dumps(content | {"mistakes": list(map(vars, self.mistakes))}).encode()
        )

    @property
    def predicted(self) -> NDArray[Any]:
        return np.asarray(self.probabilities.argmax(1))

    @property
    def correct(self) -> NDArray[Any]:
        return np.asarray(self.predicted == self.labels)


@dataclass
class ValidationLogits:
    """A checkpoint's answers on the validation split, before calibration."""

    logits: NDArray[Any]
    labels: NDArray[Any]
    groups: NDArray[Any]

    @staticmethod
    def name(checkpoint: Checkpoint) -> str:
        return f"validation/{checkpoint.training}-epoch-{checkpoint.epoch}.npz"

    @classmethod
    def read(cls, store: Store, checkpoint: Checkpoint) -> "ValidationLogits":
        with np.load(io.BytesIO(store.read(cls.name(checkpoint)))) as arrays:
            return cls(**arrays)

    def write(self, store: Store, checkpoint: Checkpoint) -> None:
        np.savez(file := io.BytesIO(), **vars(self))
        store.write(self.name(checkpoint), file.getvalue())


@dataclass
class ValidationFeatures:
    """A checkpoint's features of the first validation images, at each of a few depths."""

    depths: list[NDArray[Any]]
    groups: NDArray[Any]

    @staticmethod
    def _name(checkpoint: Checkpoint) -> str:
        return f"features/{checkpoint.training}-epoch-{checkpoint.epoch}.npz"

    @classmethod
    def read(cls, store: Store, checkpoint: Checkpoint) -> "ValidationFeatures | None":
        if not (content := store.read_if_there(cls._name(checkpoint))):
            return None
        with np.load(io.BytesIO(content)) as arrays:
            return cls([arrays[f"arr_{n}"] for n in range(len(arrays) - 1)], arrays["groups"])

    def write(self, store: Store, checkpoint: Checkpoint) -> None:
        np.savez(file := io.BytesIO(), *self.depths, groups=self.groups)
        store.write(self._name(checkpoint), file.getvalue())


@dataclass
class Doubt:
    """A training image that a model which has not seen it takes for another class."""

    row: int
    """In the manifest."""
    predicted: int
    picture: str = ""
    """A JPEG, in base64."""


def write_doubts(store: Store, training: str, doubts: list[Doubt]) -> None:
    store.write(f"doubts/{training}.json", json.dumps(list(map(vars, doubts))).encode())


def read_doubts(store: Store, training: str) -> list[Doubt]:
    name = f"doubts/{training}.json"
    return [Doubt(**each) for each in json.loads(store.read(name))] if store.exists(name) else []
