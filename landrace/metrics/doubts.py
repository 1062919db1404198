"""The training images whose labels are most likely wrong. No label is ever changed."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from landrace.runs.predictions import Doubt, read_doubts

if TYPE_CHECKING:
    from landrace.data.dataset import Dataset
    from landrace.runs.state import RunState

Array = NDArray[Any]

DOUBTS_SHOWN = 12
_FOLDS, _MOST_IMAGES, _SHRINKAGE, _MOST_ERRORS = 5, 20_000, 0.3, 0.1


@dataclass
class Doubts:
    """The most doubtful first, with what judged them."""

    found: list[Doubt]
    judge: str
    accuracy: float
    """The judge's, on training images that it was not fitted to."""

    def __str__(self) -> str:
        return (
            f"These training images most contradict their labels, as judged by {self.judge}, which "
            f"gets {self.accuracy:.0%} of such images right. No label has been changed."
        )


def most_doubtful(rows: Array, labels: Array, logits: Array) -> list[Doubt]:
    """`logits` are from models that were fitted without the image or its group."""
    margins = logits.max(1) - logits[np.arange(len(labels)), labels]
    worst = np.argsort(-margins, kind="stable")[:DOUBTS_SHOWN]
    return [Doubt(int(rows[i]), int(logits[i].argmax())) for i in worst if margins[i] > 0]


def screening_doubts(state: "RunState") -> Doubts | None:
    """By the best probe of a search."""
    if not (probe := state.best_probe):
        return None
    judge, accuracy = f"the probe {probe.id}", probe.history[-1].cv_accuracy
    return Doubts(read_doubts(state.store, probe.id), judge, accuracy or 0)


def _discriminant(looks: Array, labels: Array, classes: int, asked: Array) -> Array:
    """The logits of a linear discriminant with a shrunk covariance."""
    one_hot = np.eye(classes, dtype=np.float32)[labels]
    means = one_hot.T @ looks / one_hot.sum(0).clip(1)[:, None]
    spread = looks - means[labels]
    covariance = spread.T @ spread / len(looks) + _SHRINKAGE * np.eye(looks.shape[1], dtype="f4")
    weights = np.linalg.solve(covariance, means.T)
    return np.asarray(asked @ weights - (means.T * weights).sum(0) / 2)


def appearance_doubts(dataset: "Dataset") -> Doubts | None:
    """By colour and texture, which needs no weights. None if those tell the classes apart badly."""
    from landrace.data.image_store import image_store

    part, classes = dataset.rows("train", dataset.classes), len(dataset.classes)
    rows, labels, groups = (each[:_MOST_IMAGES] for each in (part.rows, part.labels, part.groups))
    with image_store() as store:
        looks = store.appearances(dataset.samples[row].identity for row in rows)
    looks = looks[:, looks.std(0) > 0]
    looks = (looks - looks.mean(0)) / (looks.std(0) + 0.05)
    logits = np.zeros((len(rows), classes))
    for fold in np.unique(groups % _FOLDS):
        held = groups % _FOLDS == fold
        logits[held] = _discriminant(looks[~held], labels[~held], classes, looks[held])
    accuracy = float((logits.argmax(1) == labels).mean())
    # A weak judge's worst mistakes are its own, and not those of the labels.
    if 1 - accuracy > min(_MOST_ERRORS, (1 - np.bincount(labels).max() / len(labels)) / 3):
        return None
    return Doubts(most_doubtful(rows, labels, logits), "colour and texture", accuracy)
