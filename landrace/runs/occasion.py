"""What to expect in the field, where the user's test split shares bursts with training."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NewOccasion:
    """An estimate of the accuracy on photographs from another occasion."""

    near_training: float
    """The share of the test images that were taken within minutes of a training image."""
    accuracy: float | None
    """None if the run holds nothing to estimate it from."""

    def __str__(self) -> str:
        why = (
            f"{self.near_training:.0%} of those test images were taken within minutes of a "
            "training image"
        )
        if self.accuracy is None:
            return f"But {why}, so expect less in the field. A default search estimates how much."
        return (
            f"But {why}. On a new occasion the estimate is {self.accuracy:.1%}, and that is the "
            "figure to expect in the field."
        )
