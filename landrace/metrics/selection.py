"""Choose among models on their validation answers, which are often too few to rank by accuracy."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.special import log_softmax

from landrace.metrics.calibration import fit_temperature
from landrace.metrics.scores import Array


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
    labels: Array,
    calibrated: Mapping[str, Array],
    first: str,
    allowed: Callable[[list[str]], bool],
) -> list[str]:
    """From `first`, add whichever model lowers the log loss most, while one does and is allowed."""

    def loss(names: list[str]) -> float:
        return float(image_log_losses(labels, np.mean([calibrated[n] for n in names], 0)).mean())

    members = [first]
    while larger := [
        [*members, n] for n in calibrated if n not in members and allowed([*members, n])
    ]:
        if loss(best := min(larger, key=loss)) >= loss(members):
            break
        members = best
    return members
