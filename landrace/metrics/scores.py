"""Scores of predictions against labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

Array = NDArray[Any]
Grades = Sequence[float] | None
"""Each class's place on a scale, if the classes are ordered."""
ANSWERED_SHARES, WANTED_ACCURACIES = (1, 0.95, 0.9, 0.8, 0.7, 0.5), (0.9, 0.95, 0.99)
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


def _grade_scores(confusion: Array, grades: Sequence[float]) -> dict[str, float]:
    apart = np.abs(np.subtract.outer(grades, grades))
    by_chance = np.outer(confusion.sum(1), confusion.sum(0)) / confusion.sum()
    errors, chance_errors = ((apart**2 * counts).sum() for counts in (confusion, by_chance))
    return {
        "kappa": float(1 - errors / chance_errors) if chance_errors else 0.0,
        "mean_error": float((apart * confusion).sum() / confusion.sum()),
    }


def headline(confusion: Array, grades: Grades = None) -> dict[str, float]:
    """Accuracy, macro F1 over the classes that have images, and for grades their own scores."""
    return (_grade_scores(confusion, grades) if grades else {}) | {
        "accuracy": float(confusion.trace() / confusion.sum()),
        "macro_f1": float(np.nanmean(class_scores(confusion)["f1"])),
    }


def log_loss(labels: Array, logits: Array) -> float:
    return float(-log_softmax(logits.astype(np.float64), 1)[np.arange(len(labels)), labels].mean())


def validation_scores(labels: Array, logits: Array, grades: Grades = None) -> dict[str, float]:
    """An epoch's `val_accuracy`, `val_macro_f1` and `val_loss`, before calibration."""
    scores = headline(confusion_matrix(labels, logits.argmax(1), logits.shape[1]), grades)
    scores.pop("mean_error", None)
    return {f"val_{name}": v for name, v in scores.items()} | {"val_loss": log_loss(labels, logits)}


def _number(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def answered_curve(labels: Array, probabilities: Array) -> tuple[Array, Array, Array]:
    """For each least confidence, from the highest: it, the share answered, and their accuracy."""
    order = np.argsort(-probabilities.max(1), kind="stable")
    confidences, correct = probabilities.max(1)[order], (probabilities.argmax(1) == labels)[order]
    last_of_ties = np.flatnonzero(np.append(np.diff(confidences) < 0, True))
    answered = last_of_ties + 1
    return (
        confidences[last_of_ties],
        answered / len(labels),
        correct.cumsum()[last_of_ties] / answered,
    )


def _when_answering_fewer(labels: Array, probabilities: Array) -> dict[str, Any]:
    _, shares, accuracies = curve = answered_curve(labels, probabilities)

    def point(index: Any) -> dict[str, float]:
        names = ("confidence", "share", "accuracy")
        return {name: float(values[index]) for name, values in zip(names, curve, strict=True)}

    reached = {goal: np.flatnonzero(accuracies >= goal) for goal in WANTED_ACCURACIES}
    return {
        "answered": list(map(point, dict.fromkeys(np.searchsorted(shares, ANSWERED_SHARES)))),
        "confidence_for": {str(g): point(at[-1]) if at.size else None for g, at in reached.items()},
    }


def full_metrics(
    labels: Array, probabilities: Array, classes: Sequence[str], grades: Grades = None
) -> dict[str, Any]:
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
        **headline(confusion, grades),
        **macro,
        "classes": list(classes),
        "per_class": per_class,
        "confusion": confusion.tolist(),
        **_when_answering_fewer(labels, probabilities),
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
