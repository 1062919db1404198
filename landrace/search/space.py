"""The space of genomes that some genes span."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from random import Random
from typing import Any

from landrace.recipes.genes import Gene, Genome
from landrace.util.errors import InputError


class Space:
    """Genes by name. A genome holds a value for each gene whose `when` it meets."""

    def __init__(
        self, genes: Mapping[str, Gene], repair: Callable[[Genome], Genome] | None = None
    ) -> None:
        """`repair` sets those of a genome's genes that its others decide."""
        self._repair = repair or (lambda genome: genome)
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
        """Whether the genome meets this gene's `when`. It need hold only the earlier genes."""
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
        return self._repair(genome)

    def positions(self, genome: Genome, inactive: float = 0.5) -> list[float]:
        """The inverse of `decode`, with `inactive` for each gene that the genome lacks."""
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
        return self._repair(genome)

    def __contains__(self, genome: Genome) -> bool:
        return self.nearest(genome) == genome
