"""What recipes cost on this machine, and the largest known ones that a limit admits."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from landrace.core.errors import InputError
from landrace.core.recipe import Recipe
from landrace.data.cache import cache_bytes
from landrace.driver.known import known_genomes
from landrace.driver.problem import Problem, values_of
from landrace.models.cost import cost_of
from landrace.search.genome import MAX_WIDTHS, WIDTHS, encode
from landrace.search.space import Genome, Space, genome_key
from landrace.train.speed import Speed

KNOWN_PER_FAMILY = {"resnet": 4, "pddnet": 3}
_WIDTH_GENES = {"max_width": MAX_WIDTHS, "resnet_width": WIDTHS, "width": WIDTHS}


def _narrowings(genome: Genome) -> Iterator[Genome]:
    """A ResNet's late stages go first: narrowing its early ones ruins their pretrained weights."""
    yield genome
    for gene, values in _WIDTH_GENES.items():
        for value in reversed(values):
            if value < genome.get(gene, 0):
                yield (genome := genome | {gene: value})


def _width_kept(genome: Genome, fitted: Genome) -> float:
    return float(math.prod(fitted[gene] / genome[gene] for gene in _WIDTH_GENES if gene in genome))


@dataclass
class Fitter:
    problem: Problem
    speed: Speed
    workers: int
    spent_seconds: float = 0.0
    cache_room: float = math.inf
    inherited: list[Genome] = field(default_factory=list)
    """The best genomes of an earlier run."""

    def __post_init__(self) -> None:
        self._space = Space(self.problem.genes)
        self.sizes: list[int] = sorted(values_of(self.problem.genes["image_size"]))
        self.paper_size = max([size for size in self.sizes if size <= 224] or self.sizes[:1])

    def epoch_seconds(self, recipe: Recipe) -> float:
        return self.speed.epoch_seconds(recipe, self.problem.classes, *self.problem.counts[:2])

    def training_seconds(self, recipe: Recipe, epochs: int) -> float:
        setup = self.speed.setup_seconds(recipe, self.problem.classes)
        return epochs * self.epoch_seconds(recipe) + setup

    def closing_seconds(self, recipes: list[Recipe]) -> float:
        """To test these, put them in MLflow, write the report and stop Ray."""
        train, _, test = self.problem.counts
        tests = sum(3 + self.epoch_seconds(recipe) * test / train for recipe in recipes)
        copying = sum(cost_of(recipe, self.problem.classes).parameters for recipe in recipes) / 2e7
        return 18 + tests + copying

    def _variants(self, genome: Genome) -> Iterator[Genome]:
        """The genome at each image size from the papers' down, then narrower and narrower."""
        if genome not in self.inherited:
            # A few epochs over a small dataset need small batches to take enough steps.
            genome = genome | {"batch_size": min(max(self.problem.counts[0] // 64, 16), 128)}
        top = max(self.paper_size, genome["image_size"] if genome in self.inherited else 0)
        narrowings = map(self._space.nearest, _narrowings(genome))
        for narrowed in {genome_key(each): each for each in narrowings}.values():
            for size in (size for size in reversed(self.sizes) if size <= top):
                variant = self._space.nearest(narrowed | {"image_size": size})
                try:
                    cost_of(self.problem.recipe(variant), self.problem.classes)
                except InputError:
                    continue
                yield variant

    def fitted(self, genome: Genome, limit: float) -> Genome | None:
        for variant in self._variants(genome):
            recipe = self.problem.recipe(variant)
            if self.epoch_seconds(recipe) <= limit and not self.problem.broken_limit(recipe):
                return variant
        return None

    def cheapest(self, family: str) -> Recipe | None:
        """The least model of a family within the user's limits, whatever the budget."""
        smallest = {name: gene.value(0) for name, gene in self.problem.genes.items()}
        lean = {name: smallest[name] for name in smallest if name.startswith(("dense", "growth"))}
        recipes = map(self.problem.recipe, self._variants(known_genomes(family)[-1] | lean))
        allowed = (recipe for recipe in recipes if not self.problem.broken_limit(recipe))
        return min(allowed, key=self.epoch_seconds, default=None)

    def known(self, family: str, limit: float, floor: float) -> list[Genome]:
        """The largest known recipes that fit at a useful image size, or else the smallest ones."""
        useful, count = min(160, self.paper_size), KNOWN_PER_FAMILY.get(family, 1)
        found = {
            genome_key(fit): (fit, _width_kept(genome, fit))
            for genome in known_genomes(family)
            if (fit := self.fitted(genome, max(limit, floor)))
        }.values()
        # A recipe that had to be narrowed has lost weights, and its rate no longer suits it.
        widest_first = [fit for fit, _ in sorted(found, key=lambda pair: -pair[1])]
        good = [fit for fit in widest_first if fit["image_size"] >= useful][:count]
        # The cheaper ones go first, so that a budget that runs short has seen the most.
        cheapest_first = [fit for fit, _ in reversed(found)]
        chosen = sorted(cheapest_first, key=lambda fit: fit not in good)[:count]
        if not chosen and (least := self.cheapest(family)):
            return [self._space.nearest(encode(least))]
        return chosen

    def cached_sizes(self, known: list[Genome], limit: float, pixels: float) -> list[int]:
        """Sizes that some network can afford, thinned until their cache fits the disk and time."""
        needed = {genome["image_size"] for genome in known}
        sizes = [
            size
            for size in self.sizes
            if size in needed
            or any(
                self.epoch_seconds(self.problem.recipe(genome | {"image_size": size})) <= limit
                for genome in known
                if genome["family"] in KNOWN_PER_FAMILY or size > genome["image_size"]
            )
        ]
        room, images = min(self.cache_room, 3 * pixels), self.problem.data["images"]
        while len(sizes) > 1 and sum(cache_bytes(images, size) for size in sizes) > room:
            sizes.remove(max(set(sizes) - needed or sizes[:-1]))
            if cache_bytes(images, sizes[-1]) > room and len(sizes) > 1:
                sizes.pop()
        return sizes
