"""Scores of predictions against labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

Array = NDArray[Any]
MEASURES = ("precision", "recall", "specificity", "f1", "auc")
_ROC_POINTS = 101


def confusion_matrix(labels: Array, predicted: Array, classes: int, weights: Any = None) -> Array:
    """Rows are true classes and columns are predicted ones."""
    cells = labels.astype(np.int64) * classes + predicted
    return np.bincount(cells, weights, classes * classes).reshape(classes, classes)


def class_scores(confusion: Array) -> dict[str, Array]:
    """Each class's scores. A class with no image is NaN: unscored, which is not zero."""
    hits, true, predicted = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    others = confusion.sum() - true
    with np.errstate(divide="ignore", invalid="ignore"):
        scores = {
            "precision": np.where(predicted > 0, hits / predicted, 0),
            "recall": hits / true,
            "specificity": (others - predicted + hits) / others,
            "f1": 2 * hits / (true + predicted),
        }
    return {name: np.where(true > 0, values, np.nan) for name, values in scores.items()}


def headline(confusion: Array) -> dict[str, float]:
    """Accuracy, and macro F1 over the classes that have images."""
    return {
        "accuracy": float(confusion.trace() / confusion.sum()),
        "macro_f1": float(np.nanmean(class_scores(confusion)["f1"])),
    }


def log_loss(labels: Array, logits: Array) -> float:
    return float(-log_softmax(logits.astype(np.float64), 1)[np.arange(len(labels)), labels].mean())


def validation_scores(labels: Array, logits: Array) -> dict[str, float]:
    """An epoch's `val_accuracy`, `val_macro_f1` and `val_loss`, before calibration."""
    scores = headline(confusion_matrix(labels, logits.argmax(1), logits.shape[1]))
    return {f"val_{name}": v for name, v in scores.items()} | {"val_loss": log_loss(labels, logits)}


def _number(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def full_metrics(labels: Array, probabilities: Array, classes: Sequence[str]) -> dict[str, Any]:
    """Everything that the two papers report, as plain JSON values."""
    from sklearn.metrics import roc_auc_score

    confusion = confusion_matrix(labels, probabilities.argmax(1), len(classes))
    scores, support = class_scores(confusion), confusion.sum(1)
    scores["auc"] = np.array(
        [
            roc_auc_score(labels == k, probabilities[:, k]) if 0 < n < len(labels) else np.nan
            for k, n in enumerate(support)
        ]
    )
    macro = {
        f"macro_{name}": float(np.nanmean(values)) if np.isfinite(values).any() else None
        for name, values in scores.items()
    }
    per_class = {
        name: {"images": int(support[k])} | {m: _number(scores[m][k]) for m in MEASURES}
        for k, name in enumerate(classes)
    }
    return {
        "images": len(labels),
        **headline(confusion),
        **macro,
        "classes": list(classes),
        "per_class": per_class,
        "confusion": confusion.tolist(),
    }


def roc_curves(labels: Array, probabilities: Array) -> tuple[Array, dict[int, Array]]:
    """False-positive rates, and at each of them every scored class's true-positive rate."""
    from sklearn.metrics import roc_curve

    grid, curves = np.linspace(0, 1, _ROC_POINTS) ** 2, {}
    for k in np.unique(labels):
        if (labels != k).any():
            false, true, _ = roc_curve(labels == k, probabilities[:, k])
            curves[int(k)] = np.interp(grid, false, true)
    return grid, curves
