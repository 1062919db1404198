"""Genes: the values that a search may vary."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from landrace.util.errors import InputError

Genome = dict[str, Any]
When = Mapping[str, Any]
"""A gene is active when each named gene has the given value, or one of a list of values."""


@dataclass(frozen=True)
class Float:
    """A number from `low` to `high`. With `log`, each factor gets an equal share of the range."""

    low: float
    high: float
    log: bool = False
    when: When = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (math.isfinite(self.high - self.low) and self.low <= self.high):
            raise InputError(f"a range must run from low to high, not {self.low} to {self.high}")
        if self.log and self.low <= 0:
            raise InputError(f"a range on a log scale must be above zero, not from {self.low}")

    def _ends(self) -> tuple[float, float]:
        return self.low, self.high

    def _at(self, position: float) -> float:
        low, high = self._ends()
        return low * (high / low) ** position if self.log else low + (high - low) * position

    def value(self, position: float) -> float:
        """The value at a position from 0 to 1."""
        # Four digits keep recipes readable, unless the range is too narrow for that.
        digits = 4 if self.high - self.low > 0.1 * abs(self.high) else 12
        return min(max(float(f"{self._at(position):.{digits}g}"), self.low), self.high)

    def position(self, value: float) -> float:
        low, high = self._ends()
        if low == high:
            return 0.5
        if self.log:
            return math.log(value / low) / math.log(high / low)
        return (value - low) / (high - low)

    def nearest(self, value: Any) -> Any:
        return min(max(value, self.low), self.high)

    @property
    def fixed(self) -> bool:
        return self.low == self.high


@dataclass(frozen=True)
class Int(Float):
    """A whole number from `low` to `high`, both included."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low != int(self.low) or self.high != int(self.high):
            raise InputError(f"this range needs whole numbers, not {self.low} to {self.high}")

    def _ends(self) -> tuple[float, float]:
        return self.low - 0.5, self.high + 0.5

    def value(self, position: float) -> int:
        return self.nearest(self._at(position))

    def nearest(self, value: Any) -> int:
        return int(min(max(round(value), self.low), self.high))


@dataclass(frozen=True, init=False)
class Choice:
    """One of some values. With `ordered`, neighbouring values are taken to behave alike."""

    values: tuple[Any, ...]
    ordered: bool
    when: When

    def __init__(self, *values: Hashable, ordered: bool = False, when: When | None = None) -> None:
        if not values:
            raise InputError("a choice needs at least one value")
        vars(self).update(values=tuple(dict.fromkeys(values)), ordered=ordered, when=when or {})

    def value(self, position: float) -> Any:
        return self.values[min(max(int(position * len(self.values)), 0), len(self.values) - 1)]

    def position(self, value: Any) -> float:
        return (self.values.index(value) + 0.5) / len(self.values)

    def nearest(self, value: Any) -> Any:
        if value in self.values:
            return value
        if isinstance(value, int | float) and isinstance(self.values[0], int | float):
            return min(self.values, key=lambda option: abs(option - value))
        return self.values[0]

    @property
    def fixed(self) -> bool:
        return len(self.values) == 1


Gene = Float | Choice


def categories(gene: Gene) -> int:
    """How many unordered values a gene has; zero for a gene on a scale."""
    return len(gene.values) if isinstance(gene, Choice) and not gene.ordered else 0


def genome_key(genome: Genome) -> Hashable:
    return frozenset(genome.items())


def hashable(value: Any) -> Any:
    """A gene's value as it was before JSON made a list of each tuple."""
    return tuple(map(hashable, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class StoredGene:
    """A gene as a run's plan keeps it."""

    kind: Literal["float", "int", "choice"]
    values: tuple[Any, ...]
    """A range's two ends, or a choice's values."""
    log: bool = False
    ordered: bool = False
    when: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, gene: Gene) -> "StoredGene":
        if isinstance(gene, Choice):
            return cls("choice", gene.values, ordered=gene.ordered, when=dict(gene.when))
        ends = (gene.low, gene.high)
        return cls(
            "int" if isinstance(gene, Int) else "float", ends, gene.log, when=dict(gene.when)
        )

    def gene(self) -> Gene:
        when = {
            name: list(map(hashable, wanted)) if isinstance(wanted, list) else wanted
            for name, wanted in self.when.items()
        }
        if self.kind == "choice":
            return Choice(*hashable(self.values), ordered=self.ordered, when=when)
        low, high = self.values
        return (Int if self.kind == "int" else Float)(low, high, self.log, when)


def values_of(gene: Gene) -> list[Any]:
    """The values of a gene that is known to be a choice."""
    assert isinstance(gene, Choice)
    return list(gene.values)
