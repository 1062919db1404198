"""The facts that a run records about its data, epochs, failures and tests."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, NamedTuple

SCORES = {"macro_f1": "macro F1", "accuracy": "accuracy", "kappa": "quadratic kappa"}
"""The scores that a search can go by, and their names in a sentence."""


_PLAIN_COLUMNS = {
    *"label labels class classes class_name category choice target y".split(),
    *("second column", "one-hot columns"),
}

READER = 2
"""Rises whenever the same files could be read to other images, labels or given splits."""


class Role(StrEnum):
    """Why a training is in a run."""

    CANDIDATE = "candidate"
    REFERENCE = "reference"
    """A paper's preset. It is reported beside the champions and never wins."""
    REPEAT = "repeat"
    """A finalist, trained again with another seed."""
    MEMBER = "member"
    """One network of an ensemble that `train` or `compare` was given."""


class Origin(StrEnum):
    """Which phase proposed a candidate."""

    EVOLUTION = "evolution"
    SCREENING = "screening"
    FINE_TUNING = "fine-tuning"
    ENSEMBLE = "ensemble"
    CONTINUED = "continued"


class FailureKind(StrEnum):
    """Why a task gave no result."""

    DIVERGED = "diverged"
    OUT_OF_MEMORY = "out of memory"
    TOO_SLOW = "too slow"
    HUNG = "hung"
    CRASHED = "crashed"
    EXCEPTION = "exception"
    HARDWARE = "hardware fault"
    """The device is to blame, so the task goes to another."""
    ENVIRONMENT = "environment"
    """Storage or an input is to blame, so the run stops and can be resumed."""


@dataclass(frozen=True)
class Failure:
    """A kind of failure for code to act on, and its cause for people to read."""

    kind: FailureKind
    cause: str

    def __str__(self) -> str:
        # An exception's cause already starts with its own name.
        return self.cause if self.kind is FailureKind.EXCEPTION else f"{self.kind}: {self.cause}"


@dataclass(frozen=True)
class Epoch:
    """One epoch of a training, scored on the validation split."""

    train_loss: float
    val_accuracy: float
    val_macro_f1: float
    val_loss: float
    temperature: float
    """The divisor of the logits that calibrates them."""
    seconds: float
    micro_batches: int = 1
    cv_accuracy: float | None = None
    cv_loss: float | None = None
    """Of a probe on its training images, with each group left out in turn."""
    forward_seconds: float | None = None
    """Of a probe's backbone, for each image."""
    burst_drop: float | None = None
    """The accuracy that a probe loses when whole bursts are left out, and not single images."""
    val_kappa: float | None = None
    """If the classes are ordered."""

    def val_score(self, metric: str) -> float:
        return float(getattr(self, f"val_{metric}"))


@dataclass(frozen=True)
class Report:
    """What a user's own training says of one epoch."""

    score: float
    extras: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    """The weights of a training after some epochs. They never change once written."""

    training: str
    epoch: int


@dataclass(frozen=True)
class ModelArtifact:
    """A model that can be tested or exported. A test result belongs to exactly one."""

    members: tuple[Checkpoint, ...]
    """The networks whose answers it gives. Each holds its own calibration."""
    fold: int = 0
    """Which of the run's splits it was trained on, and so which images it has seen."""
    temperature: float = 1.0
    """Calibrates the mean of several members."""


@dataclass(frozen=True)
class TestResult:
    """Scores on the test split."""

    __test__: ClassVar = False  # Despite its name, this is not for pytest.

    accuracy: float
    macro_f1: float
    images: int
    intervals: dict[str, list[float]]
    """The ends of each score's 95% interval."""
    kappa: float | None = None
    mean_error: float | None = None
    """In grades. Both are there if the classes are ordered."""

    def with_interval(self, score: str) -> str:
        return interval_text(getattr(self, score), self.intervals[score])


def grade_text(scores: Mapping[str, Any]) -> str:
    """Nothing unless the classes are ordered."""
    if scores.get("kappa") is None:
        return ""
    kappa = interval_text(scores["kappa"], scores["intervals"]["kappa"])
    return f"Quadratic kappa is {kappa}, and the mean error is {scores['mean_error']:.2f} grades."


def interval_text(value: float, ends: Sequence[float]) -> str:
    return f"{value:.3f} ({ends[0]:.3f} to {ends[1]:.3f})"


class SplitCounts(NamedTuple):
    """Numbers of images in each split."""

    train: int
    validation: int
    test: int


@dataclass(frozen=True)
class DataSummary:
    """What a run remembers of its dataset, besides the split of each image."""

    fingerprint: str
    """Names the images with their labels and splits."""
    pictures: str
    """Names the images alone."""
    images: int
    classes: dict[str, SplitCounts]
    source_side: int
    """The median shorter side of the training images."""
    groups: int = 0
    copy_sets: int = 0
    copies: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    """Numbers of readable images that are not used, by the reason."""
    skipped: int = 0
    """Files that could not be read or had no label."""
    unscored: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    name: str = "data"
    aspect_ratio: float = 1.0
    """The usual width over height of the training images."""
    near_training: int = 0
    """Test images from bursts that the user's training split shares."""
    reader: int = READER
    label_column: str | None = None
    """Of the table that the labels came from."""

    @property
    def predicts(self) -> str | None:
        """The name of the labels' column, if that says anything."""
        return None if (self.label_column or "").lower() in _PLAIN_COLUMNS else self.label_column

    @property
    def totals(self) -> SplitCounts:
        return SplitCounts(*map(sum, zip(*self.classes.values(), strict=True)))
