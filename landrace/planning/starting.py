"""Fit each family's starting genomes to a limit on an epoch's time, and to the user's limits."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from landrace.models.cost import cost_of
from landrace.planning import constants
from landrace.planning.estimates import Estimator
from landrace.planning.problem import Problem
from landrace.recipes.families import family_named
from landrace.recipes.family import starting_genome
from landrace.recipes.genes import Genome, genome_key, values_of
from landrace.recipes.genome import GENES, encode
from landrace.recipes.recipe import Recipe
from landrace.search.space import Space
from landrace.util.errors import InputError


class _Fit(NamedTuple):
    genome: Genome
    width_kept: float


class StartingGenomes:
    """Shrinks genomes, first by their images and then by their width."""

    def __init__(self, problem: Problem, estimator: Estimator) -> None:
        self._problem, self._estimator = problem, estimator
        self._space = Space(problem.genes)
        self.sizes: list[int] = sorted(values_of(problem.genes["image_size"]))
        usual = [size for size in self.sizes if size <= constants.PAPER_IMAGE_SIZE]
        self.paper_size = max(usual or self.sizes[:1])
        """The papers' image size, or the nearest that this data allows."""

    def for_data(self, family: str, genome: Genome) -> Genome:
        """With batches and images that suit the data's size."""
        batch_size = self._problem.starting_batch_size
        return genome | {"family": family, "batch_size": batch_size, "image_size": self.paper_size}

    def _of_family(self, name: str) -> list[Genome]:
        """From the largest to the smallest."""
        return [self.for_data(name, genome) for genome in family_named(name).starting_genomes(name)]

    def _narrowings(self, genome: Genome) -> Iterator[Genome]:
        yield self._space.nearest(genome)
        for gene in family_named(genome["family"]).narrowing_genes:
            for value in reversed(values_of(GENES[gene])):
                if value < genome.get(gene, 0):
                    yield self._space.nearest(genome := genome | {gene: value})

    def _variants(self, genome: Genome) -> Iterator[Genome]:
        """The genome at each image size from its own down, then narrower and narrower."""
        largest = max(self.paper_size, genome["image_size"])
        for narrow in {genome_key(each): each for each in self._narrowings(genome)}.values():
            for size in (size for size in reversed(self.sizes) if size <= largest):
                variant = self._space.nearest(narrow | {"image_size": size})
                try:
                    cost_of(self._problem.recipe(variant), self._problem.classes)
                except InputError:
                    continue
                yield variant

    def shrink(self, genome: Genome, epoch_limit: float) -> Genome | None:
        """The largest variant within the limits, if there is one."""
        # An inherited genome loses its views, and so needs the augmentation that they stood for.
        usual = {"augmentation": starting_genome({})["augmentation"]} if genome.get("views") else {}
        for variant in self._variants(genome | usual):
            recipe = self._problem.recipe(variant)
            quick = self._estimator.epoch_seconds(recipe) <= epoch_limit
            if quick and self._problem.within_limits(recipe):
                return variant
        return None

    def cheapest(self, family: str) -> Recipe | None:
        """The least model of a family within the user's limits, whatever the budget."""
        least = {g: self._problem.genes[g].value(0) for g in family_named(family).minimal_genes}
        recipes = map(self._problem.recipe, self._variants(self._of_family(family)[-1] | least))
        allowed = filter(self._problem.within_limits, recipes)
        return min(allowed, key=self._estimator.epoch_seconds, default=None)

    def _fits(self, family: str, epoch_limit: float) -> list[_Fit]:
        """Each starting genome that can be shrunk to fit, without repeats, largest first."""
        genes, fits = family_named(family).narrowing_genes, {}
        for genome in self._of_family(family):
            if fitted := self.shrink(genome, epoch_limit):
                kept = math.prod(fitted[gene] / genome[gene] for gene in genes)
                fits[genome_key(fitted)] = _Fit(fitted, kept)
        return list(fits.values())

    def _least_harmed(self, fits: list[_Fit], count: int) -> list[Genome]:
        """A narrowed network has lost weights, and its learning rate no longer suits it."""
        useful = min(constants.USEFUL_IMAGE_SIZE, self.paper_size)
        widest_first = sorted(fits, key=lambda fit: -fit.width_kept)
        return [fit.genome for fit in widest_first if fit.genome["image_size"] >= useful][:count]

    def choose(self, family: str, epoch_limit: float, most: int) -> list[Genome]:
        """The largest that fit at a useful image size, filled up with the smallest."""
        count, fits = min(most, family_named(family).starts), self._fits(family, epoch_limit)
        preferred = self._least_harmed(fits, count)
        # The cheaper ones go first, so that a budget that runs short has seen the most.
        cheapest_first = [fit.genome for fit in reversed(fits)]
        chosen = sorted(cheapest_first, key=lambda genome: genome not in preferred)[:count]
        if not chosen and (least := self.cheapest(family)):
            return [self._space.nearest(encode(least))]
        return chosen

    def affordable_sizes(self, genomes: list[Genome], epoch_limit: float) -> list[int]:
        """The image sizes that one of the genomes has, or could afford."""

        def affords(genome: Genome, size: int) -> bool:
            if size < genome["image_size"] and not family_named(genome["family"]).any_image_size:
                return False
            recipe = self._problem.recipe(genome | {"image_size": size})
            return (
                size == genome["image_size"] or self._estimator.epoch_seconds(recipe) <= epoch_limit
            )

        return [size for size in self.sizes if any(affords(genome, size) for genome in genomes)]
