"""Calibration by temperature scaling."""

import numpy as np
from scipy.special import log_softmax

from landrace.metrics.scores import Array


def fit_temperature(labels: Array, logits: Array) -> float:
    """The divisor of the logits that best calibrates them."""
    from scipy.optimize import minimize_scalar

    # Platt's smoothed targets: a validation set without errors must not yield certainty.
    doubt = 1 / (len(labels) + 2)
    targets = np.full(logits.shape, doubt / (logits.shape[1] - 1))
    targets[np.arange(len(labels)), labels] = 1 - doubt

    def loss(log_temperature: float) -> float:
        return float(-(targets * log_softmax(logits / np.exp(log_temperature), 1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))
