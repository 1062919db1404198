"""Candidates' answers on the validation split, and the comparisons that they allow."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from landrace.metrics.intervals import intervals
from landrace.metrics.scores import Array
from landrace.metrics.selection import image_log_losses, standard_errors_ahead
from landrace.runs.predictions import ValidationLogits
from landrace.runs.training import Training
from landrace.util.store import Store


class Evidence:
    """Reads each checkpoint's answers once."""

    def __init__(self, store: Store) -> None:
        self._read = cache(partial(ValidationLogits.read, store))
        self._store = store

    def has(self, training: Training) -> bool:
        """False for a training of a release that kept no answers."""
        names = map(ValidationLogits.name, training.model.members) if training.has_score else ()
        return training.has_score and all(map(self._store.exists, names))

    def answers(self, training: Training) -> ValidationLogits:
        return self._read(training.checkpoint)

    def calibrated(self, training: Training) -> Array:
        return np.asarray(self.answers(training).logits / training.history[-1].temperature)

    def losses(self, *members: Training) -> Array:
        """Each image's calibrated log loss under one model, or under the ensemble of several."""
        logits = np.mean([self.calibrated(member) for member in members], 0)
        return image_log_losses(self.answers(members[0]).labels, logits)

    def loss(self, training: Training) -> float:
        return float(self.losses(training).mean())

    def standard_error(self, training: Training, score: str) -> float:
        """By resampling, since macro F1 with a rare class is far less sure than accuracy."""
        found = self.answers(training)
        predicted, classes = found.logits.argmax(1), found.logits.shape[1]
        low, high = intervals(found.labels, predicted, found.groups, classes)[score]
        return (high - low) / (2 * 1.96)

    def lead(self, first: Sequence[Training], second: Sequence[Training]) -> float:
        """In standard errors of the paired log loss. Each side is one model or an ensemble."""
        groups = self.answers(first[0]).groups
        return standard_errors_ahead(self.losses(*first), self.losses(*second), groups)
