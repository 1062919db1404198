"""Choose among models on their validation answers, which are often too few to rank by accuracy."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from scipy.special import log_softmax

from landrace.metrics.calibration import fit_temperature
from landrace.metrics.scores import Array

Model = TypeVar("Model")


def image_log_losses(labels: Array, logits: Array) -> Array:
    """Each image's log loss, after calibrating the logits on these same images."""
    calibrated = logits.astype(np.float64) / fit_temperature(labels, logits)
    return np.asarray(-log_softmax(calibrated, 1)[np.arange(len(labels)), labels])


def standard_errors_ahead(losses: Array, other_losses: Array, groups: Array) -> float:
    """By how many standard errors the first model's mean loss is lower. Groups are the samples."""
    gains = other_losses - losses
    group = np.unique(groups, return_inverse=True)[1]
    error = np.sqrt((np.bincount(group, gains - gains.mean()) ** 2).sum()) / len(gains)
    return float(gains.mean() / max(error, 1e-12))


def mean_logits(logits: Sequence[Array], temperatures: Sequence[float]) -> Array:
    """An ensemble's logits, from its members'."""
    scaled = [each / np.float32(t) for each, t in zip(logits, temperatures, strict=True)]
    return np.asarray(np.mean(scaled, 0))


def grow_ensemble(
    first: Model,
    others: Sequence[Model],
    loss: Callable[[list[Model]], float],
    allowed: Callable[[list[Model]], bool],
) -> list[Model]:
    """From `first`, add whichever model lowers the loss most, while one does and is allowed."""
    members = [first]
    while larger := [[*members, m] for m in others if m not in members and allowed([*members, m])]:
        if loss(best := min(larger, key=loss)) >= loss(members):
            break
        members = best
    return members
