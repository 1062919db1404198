"""Fit a linear head by ridge regression, whose cross-validation comes from the same solve."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from landrace.metrics.calibration import fit_temperature
from landrace.metrics.scores import log_loss

# Penalties to choose among, for each standardised feature.
_PENALTIES = (0.03, 0.1, 0.3, 1.0)
# Regression gives 0 to 1. This brings it near the scale of logits, where calibration looks.
_LOGIT_SCALE = 10


@dataclass
class Head:
    """A fitted head. A probe's logits are calibrated on the held-out answers."""

    mean: Tensor
    std: Tensor
    weight: Tensor
    bias: Tensor
    cv_accuracy: float
    cv_loss: float
    cv_logits: NDArray[Any]
    burst_drop: float | None = None


def _left_out_residuals(
    basis: Tensor, shrinkage: Tensor, residuals: Tensor, groups: NDArray[Any]
) -> Tensor:
    """Each image's residual under a fit that leaves out its whole group, without fitting again."""
    images = len(basis)
    held_out = residuals / (1 - basis.square() @ shrinkage - 1 / images)[:, None]
    group, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
    members = torch.from_numpy(np.argsort(group, kind="stable")).split(sizes.tolist())
    for rows in (rows for rows in members if 1 < len(rows) < images):
        own = functional.pad(basis[rows] * shrinkage.sqrt(), (0, 1), value=images**-0.5)
        if len(rows) <= own.shape[1]:
            held_out[rows] = torch.linalg.solve(torch.eye(len(rows)) - own @ own.T, residuals[rows])
        else:
            # The same by Woodbury's identity, whose matrix is smaller for a large group.
            inner = torch.eye(own.shape[1]) - own.T @ own
            held_out[rows] = residuals[rows] + own @ torch.linalg.solve(
                inner, own.T @ residuals[rows]
            )
    return held_out


def fit_head(
    features: Tensor,
    labels: Tensor,
    groups: NDArray[Any],
    classes: int,
    penalty: float | None = None,
    bursts: NDArray[Any] | None = None,
) -> Head:
    """By default the penalty has the least log loss when each group is left out in turn.

    A given `penalty` is for the start of a fine-tune, whose head is left uncalibrated.
    """
    mean, std = features.mean(0), features.std(0).clamp(min=1e-6)
    x, (images, width) = (features - mean) / std, features.shape
    targets = functional.one_hot(labels, classes).float()
    bias = targets.mean(0)
    # x is basis * sqrt(values) times a rotation. The smaller of its two products gives that.
    if images <= width:
        values, basis = torch.linalg.eigh(x @ x.T)
        directions = x.T @ basis
    else:
        rotation = torch.linalg.eigh(x.T @ x)[1]
        # The least eigenvalues are only rounding error, so the lengths are measured again.
        lengths = (basis := x @ rotation).norm(dim=0).clamp(min=1e-6)
        values, basis, directions = lengths.square(), basis / lengths, rotation * lengths
    values, projected = values.clamp(min=0), basis.T @ (targets - bias)

    def held_out_logits(strength: float, left_out: NDArray[Any]) -> NDArray[Any]:
        shrinkage = values / (values + strength * width)
        residuals = targets - bias - basis @ (shrinkage[:, None] * projected)
        held_out = targets - _left_out_residuals(basis, shrinkage, residuals, left_out)
        return (_LOGIT_SCALE * held_out).numpy()

    def accuracy(logits: NDArray[Any]) -> float:
        return float((logits.argmax(1) == labels.numpy()).mean())

    def fitted(strength: float) -> Head:
        logits, known = held_out_logits(strength, groups), labels.numpy()
        temperature = 1.0 if penalty else fit_temperature(known, logits)
        weight = directions @ (projected / (values + strength * width)[:, None])
        scale, logits = _LOGIT_SCALE / temperature, logits / temperature
        loss = log_loss(known, logits)
        return Head(mean, std, scale * weight.T, scale * bias, accuracy(logits), loss, logits)

    heads = {strength: fitted(strength) for strength in ([penalty] if penalty else _PENALTIES)}
    strength = min(heads, key=lambda each: heads[each].cv_loss)
    if bursts is not None:
        alone, whole = (held_out_logits(strength, own) for own in (np.arange(images), bursts))
        heads[strength].burst_drop = accuracy(alone) - accuracy(whole)
    return heads[strength]
