"""What a budget leaves for training."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Room:
    """In the budget's own unit."""

    timed: bool
    wall: float
    """For one worker."""
    total: float
    """For all workers together."""
