"""What every command that trains is given. It is light, so that the clock can start first."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from landrace.runs.recorder import Clock
from landrace.workflows.observer import Observer

if TYPE_CHECKING:
    from landrace.train.tasks import Perform


@dataclass
class Request:
    """The data, the run's location, and whom to tell."""

    data: str
    out: str
    observer: Observer = field(default_factory=Observer)
    clock: Clock = field(default_factory=Clock)
    """Made before the heavy imports, since the budget covers them."""
    perform: "Perform | None" = None
    """What workers do with a task, if not the usual."""
