"""Candidates' answers on the validation split, and the comparisons that they allow."""

from collections.abc import Sequence
from functools import cache, partial

from landrace.metrics.intervals import intervals
from landrace.metrics.scores import Array, Grades
from landrace.metrics.selection import image_log_losses, mean_logits, standard_errors_ahead
from landrace.runs.predictions import ValidationLogits
from landrace.runs.records import Checkpoint
from landrace.runs.training import Training
from landrace.util.store import Store


class Evidence:
    """Reads each checkpoint's answers once, and calibrates each model once."""

    def __init__(self, store: Store) -> None:
        self._read = cache(partial(ValidationLogits.read, store))
        self._kept = cache(lambda checkpoint: store.exists(ValidationLogits.name(checkpoint)))
        self._losses: dict[tuple[Checkpoint, ...], Array] = {}

    def has(self, training: Training) -> bool:
        """False for a training of a release that kept no answers."""
        return training.has_score and all(map(self._kept, training.model.members))

    def answers(self, training: Training) -> ValidationLogits:
        return self._read(training.checkpoint)

    def losses(self, *members: Training) -> Array:
        """Each image's calibrated log loss under one model, or under the ensemble of several."""
        key = tuple(member.checkpoint for member in members)
        if key not in self._losses:
            logits = mean_logits(
                [self.answers(member).logits for member in members],
                [member.history[-1].temperature for member in members],
            )
            self._losses[key] = image_log_losses(self.answers(members[0]).labels, logits)
        return self._losses[key]

    def loss(self, *members: Training) -> float:
        return float(self.losses(*members).mean())

    def standard_error(self, training: Training, score: str, grades: Grades) -> float:
        """By resampling, since macro F1 with a rare class is far less sure than accuracy."""
        found = self.answers(training)
        predicted, classes = found.logits.argmax(1), found.logits.shape[1]
        low, high = intervals(found.labels, predicted, found.groups, classes, grades)[score]
        return (high - low) / (2 * 1.96)

    def lead(self, first: Sequence[Training], second: Sequence[Training]) -> float:
        """In standard errors of the paired log loss. Each side is one model or an ensemble."""
        groups = self.answers(first[0]).groups
        return standard_errors_ahead(self.losses(*first), self.losses(*second), groups)
