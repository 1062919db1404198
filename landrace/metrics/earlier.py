"""Compare a model with the one that its run continues from."""

import numpy as np

from landrace.metrics.intervals import paired_p_value
from landrace.runs.earlier import EARLIER_PREDICTIONS, Comparison
from landrace.runs.predictions import Predictions
from landrace.runs.state import RunState
from landrace.runs.training import Training


def compared_with_earlier(state: RunState, training: Training) -> Comparison | None:
    """None until both models have been tested."""
    if not (state.earlier_tested and training.test):
        return None
    old = Predictions.read(state.store, EARLIER_PREDICTIONS)
    new = Predictions.read(state.store, training.predictions_file)
    correct = new.correct[np.isin(new.rows, old.rows)]
    p_value = paired_p_value(correct, old.correct, old.groups)
    return Comparison(len(correct), float(old.correct.mean()), float(correct.mean()), p_value)
