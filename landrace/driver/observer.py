"""How a run tells its caller what is happening."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from landrace.driver.session import Session


class Observer:
    """Told how a run is going. This one shows nothing."""

    def say(self, text: str) -> None:
        """A line for the user."""

    def progress(self, task: str, done: int, total: int) -> None:
        """A long step before the training."""

    def watch(self, session: "Session") -> None:
        """Training is about to start."""

    def recorded(self, event: dict[str, Any]) -> None:
        """An entry was added to the journal."""
