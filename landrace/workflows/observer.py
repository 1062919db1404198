"""How a run tells its caller what is happening."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from landrace.runs.events import Event
    from landrace.runs.recorder import Recorder


class Observer:
    """Told how a run is going. This one shows nothing."""

    def say(self, text: str) -> None:
        """A line for the user."""

    def progress(self, task: str, done: int, total: int) -> None:
        """A long step before the training."""

    def watch(self, recorder: "Recorder[Any]", out: Mapping[str, int]) -> None:
        """Training is about to start. `out` has the epochs so far of each running task."""

    def recorded(self, event: "Event") -> None:
        """An entry was added to the journal."""
