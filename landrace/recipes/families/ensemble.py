"""An ensemble. It is never bred, and its members are in its recipe's `members`."""

from dataclasses import dataclass
from typing import Literal

from landrace.recipes.family import Family, NetworkSpec
from landrace.util.errors import InputError

MAX_MEMBERS = 16


@dataclass(frozen=True)
class EnsembleSpec(NetworkSpec):
    """The mean of the calibrated logits of `size` networks."""

    family: Literal["ensemble"] = "ensemble"
    size: int = 2

    def __post_init__(self) -> None:
        if not 2 <= self.size <= MAX_MEMBERS:
            raise InputError(f"an ensemble's size must be from 2 to {MAX_MEMBERS}, not {self.size}")

    @property
    def label(self) -> str:
        return f"of {self.size} networks"

    @property
    def weights(self) -> str:
        return ""


ENSEMBLE = Family(
    name="ensemble",
    title="ensemble",
    spec=EnsembleSpec,
    builder="",
    genes={},
    decode=lambda genome, pretrained: EnsembleSpec(),
    encode=lambda spec: {},
    starting_genomes=lambda name: [],
    has_stages=False,
)
