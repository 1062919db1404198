"""Fit a search to its budget and its machine. The plan is made once, and journalled."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any

from landrace.core.budget import Budget
from landrace.core.errors import InputError
from landrace.core.presets import PAPERS
from landrace.core.recipe import Recipe
from landrace.core.specs import PddNetSpec, ResNetSpec
from landrace.driver.fitting import Fitter
from landrace.driver.problem import Problem, values_of
from landrace.search.history import default_rungs
from landrace.search.space import Choice, Gene, Genome
from landrace.train.speed import Speed

MIN_EPOCHS, FINE_TUNING_EPOCHS, MAX_EPOCHS = 2, 4, 60
# The starting recipes stay under the limit, so that their offspring can grow.
_KNOWN_SHARE = 0.9
REFERENCE_SHARE, FORCED_REFERENCE_SHARE = 0.2, 0.5
_START_SECONDS, _CACHED_PIXELS_PER_SECOND = 12, 4e7
# Under an epoch budget nothing else bounds a network. In epochs of ResNet-18 at 224 px:
_CPU_EPOCH_LIMIT = 1.0
# The limit that a short fine-tuning search gives up epochs for. In epochs of ResNet-18:
_FULL_SIZE_LIMIT = 1.3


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
    sharers: int = 1
    """How many workers the search chose to put on each GPU."""
    notes: list[str] = field(default_factory=list)

    @property
    def rungs(self) -> tuple[int, ...]:
        return default_rungs(self.epochs)

    @classmethod
    def from_dict(cls, plain: dict[str, Any]) -> "Plan":
        values: dict[str, Any] = plain | {"speed": Speed(**plain["speed"])}
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def genes(self, problem: Problem) -> dict[str, Gene]:
        sizes = Choice(*self.image_sizes, ordered=True)
        return problem.genes | {"family": Choice(*self.families), "image_size": sizes}


def reference_recipe(problem: Problem, name: str, image_size: int, epochs: int) -> Recipe:
    s, paper = problem.settings, PAPERS[name]
    shared = {key: getattr(s, key) for key in ("pretrained", "seed", "split_seed", "precision")}
    network = paper.network
    if isinstance(network, PddNetSpec) and not s.pretrained:
        network = replace(network, batch_norm=True)
    return replace(
        paper, network=network, image_size=image_size, epochs=epochs, data=s.data, **shared
    )


def _has_family(family: str, plan: Plan) -> bool:
    return family in plan.families


class Planner(Fitter):
    def _references(
        self, epochs: int, price: Callable[[Recipe], float], lanes: float, share: float
    ) -> dict[str, int]:
        """Those that fit, given the part of the whole budget that each would cost."""
        forced = self.problem.settings.with_papers
        families = values_of(self.problem.genes["family"])
        names = [name for name, paper in PAPERS.items() if forced or paper.family in families]
        sizes = [size for size in reversed(self.sizes) if size <= self.paper_size]
        for size in sizes if forced else sizes[:1]:
            costs = {n: price(reference_recipe(self.problem, n, size, epochs)) for n in names}
            least = size == sizes[-1]
            room = (0.8 if least else FORCED_REFERENCE_SHARE) if forced else share
            # Each runs on one worker, so it must also end before the budget does.
            timely = [n for n in names if lanes == 1 or costs[n] * lanes <= 0.85]
            if timely == names and sum(costs.values()) < room:
                return dict.fromkeys(names, size)
        alone = (
            [] if forced else sorted((n for n in timely if costs[n] < share), key=costs.__getitem__)
        )
        return dict.fromkeys(alone[:1], self.paper_size)

    def fit(self, budget: Budget) -> Plan | None:
        """None if the budget is too small for any model, or for the references it must hold."""
        problem, settings = self.problem, self.problem.settings
        least = {f: r for f in values_of(problem.genes["family"]) if (r := self.cheapest(f))}
        unit = self.epoch_seconds(Recipe(ResNetSpec(), image_size=self.paper_size))
        if budget.timed:
            overhead = self.spent_seconds + _START_SECONDS + self.closing_seconds([*least.values()])
            wall = budget.amount - overhead
            total = wall * self.workers
            if wall <= 0:
                return None
            natural = round(1.4 * (total / unit) ** 0.38)
            trainings = max(10, (total / unit) ** 0.45)
            if settings.pretrained:
                # A few epochs of fine-tuning at full size do as well as many on smaller images.
                at_full_size = int(total / trainings / (_FULL_SIZE_LIMIT * unit))
                natural = min(natural, max(at_full_size, FINE_TUNING_EPOCHS))
        else:
            wall = total = budget.amount
            natural = round(0.5 * total**0.5)
        epochs = settings.epochs or min(max(natural, MIN_EPOCHS), MAX_EPOCHS)
        lanes = total / wall

        def price(recipe: Recipe) -> float:
            return (self.training_seconds(recipe, epochs) if budget.timed else epochs) / total

        families: list[str] = []
        for family in sorted(least, key=lambda family: (family != "resnet", price(least[family]))):
            together = sum(price(least[f]) for f in [*families, family])
            if together <= 1 and price(least[family]) * lanes <= 1:
                families.append(family)
        if not families:
            return None

        on_cpu = not budget.timed and self.speed.device == "cpu"
        references = self._references(epochs, price, lanes, 0 if on_cpu else REFERENCE_SHARE)
        recipes = [
            reference_recipe(problem, name, size, epochs) for name, size in references.items()
        ]
        left = 1 - sum(map(price, recipes))
        if settings.with_papers and (
            not references or left < sum(price(least[f]) for f in families)
        ):
            return None

        if budget.timed:
            limit = min(left * total / trainings, wall / 3) / epochs
        else:
            standard = self.epoch_seconds(Recipe(ResNetSpec(), image_size=224))
            limit = _CPU_EPOCH_LIMIT * standard if on_cpu else 1e9
        floors = {family: 1.001 * self.epoch_seconds(least[family]) for family in families}
        starts = [self.known(family, _KNOWN_SHARE * limit, floors[family]) for family in families]
        known = [genome for turn in zip_longest(*starts) for genome in turn if genome]
        limit = max(limit, *floors.values())
        warm = (self.fitted(g, limit) for g in self.inherited if g["family"] in families)
        known = [genome for genome in warm if genome] + known

        pixels = 0.1 * wall * _CACHED_PIXELS_PER_SECOND if budget.timed else math.inf
        sizes = self.cached_sizes(known, limit, pixels)
        for genome in known:
            genome["image_size"] = max([s for s in sizes if s <= genome["image_size"]] or sizes[:1])
        return Plan(
            epochs,
            sizes,
            families,
            limit,
            known,
            references,
            self.speed,
            self.workers,
            problem.latency_rates,
        )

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
            if self.cheapest(family):
                needs = until(partial(_has_family, family))
                yield f"Left out: {family}, which needs {needs}."
            else:
                yield f"Left out: {family}, because none of it is within the limits."
        if larger := [size for size in self.sizes if size > max(plan.image_sizes)]:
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
        if not any(map(self.cheapest, values_of(self.problem.genes["family"]))):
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
