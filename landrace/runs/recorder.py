"""The one writer of a journal, and the clock that it stamps entries with."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from landrace.runs.events import Event
from landrace.runs.state import RunState


class Clock:
    """The time that a run has used, over all of its starts. Tests put a simulated one here."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self.earlier_seconds = 0.0
        """Those of earlier starts."""

    def spent_seconds(self) -> float:
        return self.earlier_seconds + time.monotonic() - self._began

    def now(self) -> float:
        return time.time()


@dataclass
class Recorder:
    """Writes each event to the journal, and only then lets it change the state."""

    state: RunState
    clock: Clock
    before_write: Callable[[], None] = lambda: None
    """Raises if this driver may no longer write."""
    after_write: Callable[[Event], None] = lambda event: None

    def record(self, event: Event) -> None:
        self.before_write()
        event.time, event.spent = self.clock.now(), self.clock.spent_seconds()
        written = self.state.journal.append(event)
        self.state.apply(written)
        self.after_write(written)
