"""Estimate a model's accuracy on a new occasion."""

import numpy as np

from landrace.runs.manifest import Manifest
from landrace.runs.occasion import NewOccasion
from landrace.runs.predictions import Predictions
from landrace.runs.state import RunState
from landrace.runs.training import Training

_FEWEST_IMAGES = 30


def new_occasion(state: RunState, training: Training) -> NewOccasion | None:
    """The test score, less what the best probe loses when its bursts are left out whole.

    Without a probe, it is the score on those test images that are far from all training images.
    """
    data = state.head.data
    if not (data.near_training and training.test) or state.head.folds > 1:
        return None
    share = data.near_training / data.totals.test
    if (probe := state.best_probe) and (drop := probe.history[-1].burst_drop) is not None:
        return NewOccasion(share, max(0, training.test.accuracy - share * max(drop, 0)))
    found = Predictions.read(state.store, training.predictions_file)
    near = np.array([image.near_training for image in Manifest.read(state.store).images])
    far = found.correct[~near[found.rows]]
    return NewOccasion(share, float(far.mean()) if len(far) >= _FEWEST_IMAGES else None)
