"""What a user's `train` is given."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import SupportsFloat

from landrace.recipes.genes import Genome
from landrace.runs.records import Report
from landrace.train.faults import DivergedError

MAX_EXTRAS = 100


def _number(name: str, value: SupportsFloat) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(f"job.report takes numbers, and {name} is {value!r:.60}") from None


@dataclass
class TuneJob:
    """Train a candidate that has done `start_epoch` epochs until it has done `stop_epoch`."""

    candidate: str
    genes: Genome
    seed: int
    """The same in every job of the candidate."""
    start_epoch: int
    stop_epoch: int
    folder: Path
    """It holds what the candidate's last job left there, on whichever node that ran."""
    on_report: Callable[[], None] = field(default=lambda: None, repr=False)
    reports: list[Report] = field(default_factory=list, repr=False)

    def report(self, score: SupportsFloat, **extras: SupportsFloat) -> None:
        """Call it once after each epoch. A higher score is better, and extras go to MLflow."""
        if len(self.reports) == self.stop_epoch - self.start_epoch:
            raise ValueError(self.wrong_count(len(self.reports) + 1))
        if len(extras) > MAX_EXTRAS:
            raise ValueError(f"job.report is past the limit of {MAX_EXTRAS} extras")
        if not math.isfinite(value := _number("the score", score)):
            raise DivergedError(f"the score is {value}")
        numbers = {name: _number(name, extra) for name, extra in extras.items()}
        self.reports.append(Report(value, {k: v for k, v in numbers.items() if math.isfinite(v)}))
        self.on_report()

    def wrong_count(self, reports: int) -> str:
        return (
            f"job.report must be called once for each epoch in range(job.start_epoch, "
            f"job.stop_epoch), here range({self.start_epoch}, {self.stop_epoch}). Calls: {reports}"
        )
