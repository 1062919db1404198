"""Fit a search to its budget and its machine. The plan is made once, and journalled."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import zip_longest
from typing import Any

from landrace.core.budget import Budget
from landrace.core.errors import InputError
from landrace.core.presets import PAPERS
from landrace.core.recipe import Recipe
from landrace.core.specs import ResNetSpec
from landrace.data.cache import cache_bytes
from landrace.driver.known import known_genomes
from landrace.driver.problem import Problem, values_of
from landrace.models.cost import cost_of
from landrace.search.genome import WIDTHS, encode
from landrace.search.history import default_rungs
from landrace.search.space import Choice, Gene, Genome, Space, genome_key
from landrace.train.speed import Speed

MIN_EPOCHS, MAX_EPOCHS = 2, 60
MIN_CANDIDATES = 18
REFERENCE_SHARE, FORCED_REFERENCE_SHARE, FINALS_SHARE = 0.2, 0.5, 0.12
KNOWN_PER_FAMILY = {"resnet": 4, "pddnet": 3}
_START_SECONDS, _CACHED_PIXELS_PER_SECOND = 12, 4e7
# Under an epoch budget nothing else bounds a network. In epochs of ResNet-18 at 224 px:
_CPU_EPOCH_LIMIT = 1.0


@dataclass(frozen=True)
class Plan:
    epochs: int
    image_sizes: list[int]
    families: list[str]
    epoch_limit: float
    """The most seconds that an epoch of a candidate may be expected to take."""
    known: list[Genome]
    references: dict[str, int]
    """The image size of each reference that is trained."""
    speed: Speed
    workers: int
    latency_rates: list[float] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def rungs(self) -> tuple[int, ...]:
        return default_rungs(self.epochs)

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "Plan":
        return cls(**plain | {"speed": Speed(**plain["speed"])})

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def genes(self, problem: Problem) -> dict[str, Gene]:
        sizes = Choice(*self.image_sizes, ordered=True)
        return problem.genes | {"family": Choice(*self.families), "image_size": sizes}


def reference_recipe(problem: Problem, name: str, image_size: int, epochs: int) -> Recipe:
    s, paper = problem.settings, PAPERS[name]
    shared = {key: getattr(s, key) for key in ("pretrained", "seed", "split_seed", "precision")}
    network = paper.network
    if name == "pddnet" and not s.pretrained:
        network = replace(network, batch_norm=True)  # type: ignore[call-arg]
    return replace(
        paper, network=network, image_size=image_size, epochs=epochs, data=s.data, **shared
    )


@dataclass
class Planner:
    problem: Problem
    speed: Speed
    workers: int
    spent_seconds: float = 0.0
    cache_room: float = math.inf
    inherited: list[Genome] = field(default_factory=list)
    """The best genomes of an earlier run."""

    def __post_init__(self) -> None:
        self._space = Space(self.problem.genes)
        self._sizes: list[int] = sorted(values_of(self.problem.genes["image_size"]))
        self._paper_size = max([size for size in self._sizes if size <= 224] or self._sizes[:1])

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
        gene = "resnet_width" if genome["family"] == "resnet" else "width"
        if genome not in self.inherited:
            # A few epochs over a small dataset need small batches to take enough steps.
            genome = genome | {"batch_size": min(max(self.problem.counts[0] // 64, 16), 128)}
        top = max(self._paper_size, genome["image_size"] if genome in self.inherited else 0)
        for width in [genome.get(gene, 1.0), *(w for w in WIDTHS[::-1] if w < genome.get(gene, 0))]:
            for size in (size for size in reversed(self._sizes) if size <= top):
                variant = self._space.nearest(genome | {gene: width, "image_size": size})
                try:
                    cost_of(self.problem.recipe(variant), self.problem.classes)
                except InputError:
                    continue
                yield variant

    def _fitted(self, genome: Genome, limit: float) -> Genome | None:
        for variant in self._variants(genome):
            recipe = self.problem.recipe(variant)
            if self.epoch_seconds(recipe) <= limit and not self.problem.broken_limit(recipe):
                return variant
        return None

    def _cheapest(self, family: str) -> Recipe | None:
        """The least model of a family within the user's limits, whatever the budget."""
        smallest = {name: gene.value(0) for name, gene in self.problem.genes.items()}
        lean = {name: smallest[name] for name in smallest if name.startswith(("dense", "growth"))}
        recipes = map(self.problem.recipe, self._variants(known_genomes(family)[-1] | lean))
        allowed = (recipe for recipe in recipes if not self.problem.broken_limit(recipe))
        return min(allowed, key=self.epoch_seconds, default=None)

    def _known(self, family: str, limit: float, floor: float) -> list[Genome]:
        """The largest known recipes that fit at a useful image size, or else the smallest ones."""
        useful, count = min(128, self._paper_size), KNOWN_PER_FAMILY.get(family, 1)
        fitted = [self._fitted(genome, max(limit, floor)) for genome in known_genomes(family)]
        found = list({genome_key(genome): genome for genome in fitted if genome}.values())
        good = [genome for genome in found if genome["image_size"] >= useful][:count]
        rest = [genome for genome in reversed(found) if genome not in good]
        # The cheaper ones go first, so that a budget that runs short has seen the most.
        chosen = good[::-1] + rest[: count - len(good)]
        if not chosen and (least := self._cheapest(family)):
            return [self._space.nearest(encode(least))]
        return chosen

    def _references(
        self, epochs: int, price: Callable[[Recipe], float], share: float
    ) -> dict[str, int]:
        """Those that fit, given the part of the whole budget that each would cost."""
        forced = self.problem.settings.with_papers
        families = values_of(self.problem.genes["family"])
        names = [name for name, paper in PAPERS.items() if forced or paper.family in families]
        sizes = [size for size in reversed(self._sizes) if size <= self._paper_size]
        for size in sizes if forced else sizes[:1]:
            costs = {n: price(reference_recipe(self.problem, n, size, epochs)) for n in names}
            at_once = self.workers > 1
            least = size == sizes[-1]
            room = (0.8 if least else FORCED_REFERENCE_SHARE) if forced else share
            # Each runs on one worker, so it must also end before the budget does.
            timely = [n for n in names if not at_once or costs[n] * self._parallel <= 0.85]
            if timely == names and sum(costs.values()) < room:
                return dict.fromkeys(names, size)
        alone = (
            [] if forced else sorted((n for n in timely if costs[n] < share), key=costs.__getitem__)
        )
        return dict.fromkeys(alone[:1], self._paper_size)

    def _cached_sizes(self, known: list[Genome], limit: float, pixels: float) -> list[int]:
        """Sizes that some network can afford, thinned until their cache fits the disk and time."""
        needed = {genome["image_size"] for genome in known}
        sizes = [
            size
            for size in self._sizes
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

    def fit(self, budget: Budget) -> Plan | None:
        """None if the budget is too small for any model, or for the references it must hold."""
        problem, settings = self.problem, self.problem.settings
        least = {f: r for f in values_of(problem.genes["family"]) if (r := self._cheapest(f))}
        unit = self.epoch_seconds(Recipe(ResNetSpec(), image_size=self._paper_size))
        if budget.timed:
            overhead = self.spent_seconds + _START_SECONDS + self.closing_seconds([*least.values()])
            wall = budget.amount - overhead
            total = wall * self.workers
            if wall <= 0:
                return None
            natural = round(1.4 * (total / unit) ** 0.38)
        else:
            wall = total = budget.amount
            natural = round(0.5 * total**0.5)
        epochs = settings.epochs or min(max(natural, MIN_EPOCHS), MAX_EPOCHS)
        self._parallel = total / wall

        def price(recipe: Recipe) -> float:
            return (self.training_seconds(recipe, epochs) if budget.timed else epochs) / total

        families: list[str] = []
        for family in sorted(least, key=lambda family: (family != "resnet", price(least[family]))):
            together = sum(price(least[f]) for f in [*families, family])
            if together <= 1 and price(least[family]) * self._parallel <= 1:
                families.append(family)
        if not families:
            return None

        on_cpu = not budget.timed and self.speed.device == "cpu"
        references = self._references(epochs, price, 0 if on_cpu else REFERENCE_SHARE)
        recipes = [
            reference_recipe(problem, name, size, epochs) for name, size in references.items()
        ]
        left = 1 - sum(map(price, recipes))
        if settings.with_papers and (
            not references or left < sum(price(least[f]) for f in families)
        ):
            return None

        if budget.timed:
            trainings = max(10, (total / unit) ** 0.45)
            limit = min(left * total / trainings, wall / 3) / epochs
        else:
            standard = self.epoch_seconds(Recipe(ResNetSpec(), image_size=224))
            limit = _CPU_EPOCH_LIMIT * standard if on_cpu else 1e9
        floors = {family: 1.001 * self.epoch_seconds(least[family]) for family in families}
        starts = [self._known(family, 0.8 * limit, floors[family]) for family in families]
        known = [genome for turn in zip_longest(*starts) for genome in turn if genome]
        limit = max(limit, *floors.values())
        warm = (self._fitted(g, limit) for g in self.inherited if g["family"] in families)
        known = [genome for genome in warm if genome] + known

        pixels = 0.1 * wall * _CACHED_PIXELS_PER_SECOND if budget.timed else math.inf
        sizes = self._cached_sizes(known, limit, pixels)
        for genome in known:
            genome["image_size"] = max([s for s in sizes if s <= genome["image_size"]] or sizes[:1])
        return Plan(
            epochs, sizes, families, limit, known, references, self.speed, self.workers,
            problem.latency_rates,
        )  # fmt: skip

    def least_budget(self, start: Budget, wanted: Callable[[Plan], bool]) -> Budget | None:
        """About the smallest budget above `start` whose plan is as wanted."""
        amount = start.amount
        while amount < 1e7:
            amount *= 1.3
            step = 1 if not start.timed else 10 if amount < 180 else 60 if amount < 7200 else 3600
            budget = Budget(amount := math.ceil(amount / step) * step, start.unit)
            if (plan := self.fit(budget)) and wanted(plan):
                return budget
        return None

    def _left_out(self, plan: Plan, budget: Budget) -> Iterator[str]:
        def until(wanted: Callable[[Plan], bool]) -> str:
            enough = self.least_budget(budget, wanted)
            return f"--budget {enough}" if enough else "a longer time budget"

        for family in values_of(self.problem.genes["family"]):
            if family in plan.families:
                continue
            if self._cheapest(family):
                yield f"Left out: {family}, which needs {until(lambda p, f=family: f in p.families)}."  # type: ignore[misc]
            else:
                yield f"Left out: {family}, because none of it is within the limits."
        if larger := [size for size in self._sizes if size > max(plan.image_sizes)]:
            needs = until(lambda p: larger[0] in p.image_sizes)
            yield f"Left out: images of {larger[0]} px and more, which need {needs}."
        relevant = [name for name, paper in PAPERS.items() if paper.family in plan.families]
        if missing := [name for name in relevant if name not in plan.references]:
            needs = until(lambda p: all(name in p.references for name in missing))
            yield (
                f"Left out: the papers' own {' and '.join(missing)}, and other networks that "
                f"large. Use {needs}, or add --with-papers."
            )

    def plan(self, budget: Budget) -> Plan:
        if not any(map(self._cheapest, values_of(self.problem.genes["family"]))):
            raise InputError("No network is within the limits and genes given. Loosen them.")
        if plan := self.fit(budget):
            return replace(plan, notes=list(self._left_out(plan, budget)))
        # The next start pays for reading the data again, so leave it a margin.
        self.spent_seconds += 5
        least = self.least_budget(budget, lambda plan: True)
        what = "the papers' networks" if self.problem.settings.with_papers else "any model"
        raise InputError(
            f"A budget of {budget} is too small to train {what} on this data and machine. "
            f"The least is --budget {least}."
        )
