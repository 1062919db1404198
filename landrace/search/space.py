"""Genes, and the space of genomes that they span."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any

from landrace.core.errors import InputError

Genome = dict[str, Any]
When = Mapping[str, Any]
"""A gene is active when each named gene has the given value, or one of a list of values."""


@dataclass(frozen=True)
class Float:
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


class Space:
    def __init__(self, genes: Mapping[str, Gene]) -> None:
        if not genes:
            raise InputError("a space needs at least one gene")
        self.genes = dict(genes)
        self._conditions: dict[str, list[tuple[str, Sequence[Any]]]] = {}
        for name, gene in self.genes.items():
            if not isinstance(gene, Gene):
                raise InputError(f"{name} must be a Float, Int or Choice, not {gene!r}")
            for other in gene.when.keys() - self._conditions.keys():
                raise InputError(f"{name} depends on {other}, which must come before it")
            self._conditions[name] = [
                (other, wanted if isinstance(wanted, list | tuple) else [wanted])
                for other, wanted in gene.when.items()
            ]

    @cached_property
    def main_branch(self) -> str:
        """The gene that most others depend on, such as a network's family; or nothing."""
        uses = Counter(other for gene in self.genes.values() for other in gene.when)
        return max(uses, key=uses.__getitem__, default="")

    def is_active(self, name: str, genome: Genome) -> bool:
        for other, wanted in self._conditions[name]:
            if other not in genome or genome[other] not in wanted:
                return False
        return True

    def decode(self, positions: Sequence[float]) -> Genome:
        """The genome at one position from 0 to 1 for each gene, active or not."""
        genome: Genome = {}
        for (name, gene), position in zip(self.genes.items(), positions, strict=True):
            if self.is_active(name, genome):
                genome[name] = gene.value(position)
        return genome

    def positions(self, genome: Genome, inactive: float = 0.5) -> list[float]:
        return [
            gene.position(genome[name]) if name in genome else inactive
            for name, gene in self.genes.items()
        ]

    def sample(self, rng: Random) -> Genome:
        return self.decode([rng.random() for _ in self.genes])

    def nearest(self, wanted: Mapping[str, Any]) -> Genome:
        """The genome most like `wanted`, which may lack genes or lie outside the space."""
        genome: Genome = {}
        for name, gene in self.genes.items():
            if self.is_active(name, genome):
                genome[name] = gene.nearest(wanted[name]) if name in wanted else gene.value(0.5)
        return genome

    def __contains__(self, genome: Genome) -> bool:
        return self.nearest(genome) == genome
