"""The one writer of a journal, and the clock that it stamps entries with."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic

from typing_extensions import TypeVar

from landrace.runs.base_state import BaseState
from landrace.runs.events import Event
from landrace.runs.state import RunState
from landrace.util.units import Budget, Spent

State = TypeVar("State", bound=BaseState, default=RunState)


class Clock:
    """The time that a run has used, over all of its starts. Tests put a simulated one here."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self.earlier_seconds = 0.0
        """Those of earlier starts."""
        self.workers = self.gpus = 0
        """How many there are just now."""
        self.most_gpus = 0
        """In this start. One that has left may be replaced at any time."""
        self.working_since = 0.0
        """The seconds spent when there were last no workers."""
        self._counted = (0.0, 0.0)
        """The seconds and the GPU seconds when the number of GPUs last changed."""

    def resume_from(self, seconds: float, gpu_seconds: float) -> None:
        self.earlier_seconds, self._counted = seconds, (seconds, gpu_seconds)

    def count_workers(self, workers: int, gpus: int) -> None:
        self._counted = (self.spent_seconds(), self.gpu_seconds())
        self.working_since = self.working_since if self.workers else self.spent_seconds()
        self.workers, self.gpus, self.most_gpus = workers, gpus, max(gpus, self.most_gpus)

    def spent_seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self._began

    def gpu_seconds(self) -> float:
        """A GPU counts for as long as the run has it, busy or not."""
        seconds, gpu_seconds = self._counted
        return gpu_seconds + self.gpus * (self.spent_seconds() - seconds)

    def spent(self, epochs: int = 0) -> Spent:
        return Spent(self.spent_seconds(), self.gpu_seconds(), epochs)

    def seconds_left(self, budget: Budget) -> float:
        """Of a timed budget, if all the GPUs stay."""
        used = budget.used(self.spent())
        return (budget.amount - used) / budget.pace(self.most_gpus)

    def now(self) -> float:
        return time.time()


@dataclass
class Recorder(Generic[State]):
    """Writes each event to the journal, and only then lets it change the state."""

    state: State
    clock: Clock
    before_write: Callable[[], None] = lambda: None
    """Raises if this driver may no longer write."""
    after_write: Callable[[Event], None] = lambda event: None

    def record(self, event: Event) -> None:
        self.before_write()
        event.time, event.spent = self.clock.now(), self.clock.spent_seconds()
        event.gpu_seconds = self.clock.gpu_seconds()
        written = self.state.journal.append(event)
        self.state.apply(written)
        self.after_write(written)
