"""How a run tells its caller what is happening."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from landrace.runs.events import Event
    from landrace.scheduling.jobs import Jobs


class Observer:
    """Told how a run is going. This one shows nothing."""

    def say(self, text: str) -> None:
        """A line for the user."""

    def progress(self, task: str, done: int, total: int) -> None:
        """A long step before the training."""

    def watch(self, jobs: "Jobs") -> None:
        """Training is about to start. `jobs` has the state, the clock and the running tasks."""

    def recorded(self, event: "Event") -> None:
        """An entry was added to the journal."""
