"""Choose which backbones a search screens, at what image size, and on how many images."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product, zip_longest

from landrace.models.cost import cost_of
from landrace.models.speed import MeasureLatency
from landrace.planning import constants
from landrace.planning.estimates import Estimator
from landrace.planning.problem import Problem
from landrace.recipes.families import family_named
from landrace.recipes.families.backbone import PROBE_KEPT_FRACTIONS, probe_genome
from landrace.recipes.family import NetworkSpec
from landrace.recipes.genes import Genome, values_of
from landrace.recipes.portfolio import backbone_named
from landrace.recipes.recipe import Recipe
from landrace.search.space import Space
from landrace.util.errors import InputError


@dataclass(frozen=True)
class Screening:
    """The probes to fit. At each size a model's deepest is first, and the others reuse its pass."""

    probes: list[Genome] = field(default_factory=list)
    images: int | None = None

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(probe["backbone"] for probe in self.probes))

    @property
    def firsts(self) -> list[Genome]:
        """The first probe of each model."""
        return [next(p for p in self.probes if p["backbone"] == model) for model in self.models]


class ScreeningPlanner:
    """Fits the screening to a budget and to the user's limits."""

    def __init__(self, problem: Problem, estimator: Estimator, sizes: Sequence[int]) -> None:
        """`sizes` are the image sizes to consider."""
        self._problem, self._estimator, self._space = problem, estimator, Space(problem.genes)
        self._sizes = sorted(sizes, reverse=True)
        named, on_cpu = "backbone" in problem.settings.genes, estimator.speed.device == "cpu"
        screened = any(family_named(name).screened for name in problem.families)
        self._models = [
            model
            for model in (values_of(problem.genes["backbone"]) if screened else ())
            if named or not (on_cpu and backbone_named(model).needs_gpu)
        ]
        self._probes = cache(self._probes_of)
        self._too_slow: set[Recipe] = set()

    def _probe(self, model: str, kept: float, size: int) -> Genome:
        wanted = probe_genome(model, kept) | {
            "image_size": size,
            "batch_size": self._problem.starting_batch_size,
        }
        return self._space.nearest(wanted) | {"trained_fraction": 0.0}

    def _probes_of(self, model: str, size: int) -> list[Genome]:
        """If the limits admit some cut of it at this size, its deeper cuts give up pixels."""
        sizes = [s for s in self._sizes if min(constants.LEAST_CUT_SIZE, size) <= s <= size]
        found: dict[NetworkSpec, Genome] = {}
        for smaller, kept in product(sizes, PROBE_KEPT_FRACTIONS):
            if smaller < size and not found:
                break
            if self.admits(probe := self._probe(model, kept, smaller)):
                found.setdefault(self._problem.recipe(probe).network, probe)
        return list(found.values())

    def admits(self, probe: Genome) -> bool:
        """Whether it is within the limits, as far as is known."""
        with suppress(InputError):
            recipe = self._problem.recipe(probe)
            if cost_of(recipe, self._problem.classes) and recipe not in self._too_slow:
                return self._problem.within_limits(recipe)
        return False

    def rule_out_slow(self, screening: Screening, measure: MeasureLatency) -> bool:
        """Time its probes. True if any was over the limit, which no later screening will hold."""
        limit = self._problem.limits["latency"]
        recipes = map(self._problem.recipe, screening.probes)
        slow = {recipe for recipe in recipes if (measure(recipe) or math.inf) > limit}
        if slow:
            self._too_slow |= slow
            self._probes.cache_clear()
        return bool(slow)

    @property
    def possible(self) -> bool:
        """Whether any backbone is within the limits, whatever the budget."""
        return any(self._probes(model, size) for size in self._sizes for model in self._models)

    def _seconds(self, probes: list[Genome], images: int | None) -> float:
        """To screen a model, with one pass for each size, and to test it at the end."""
        deepest = {probe["image_size"]: probe for probe in reversed(probes)}.values()
        recipes = [replace(self._problem.recipe(probe), max_images=images) for probe in deepest]
        passes = sum(self._estimator.training_seconds(recipe, 1) for recipe in recipes)
        return passes + max(map(self._estimator.test_seconds, recipes))

    def _within(self, size: int, images: int | None, longest: float, total: float) -> Screening:
        """The best models whose times fit, each on one worker and all together."""
        chosen = []
        for probes in filter(None, (self._probes(model, size) for model in self._models)):
            if (seconds := self._seconds(probes, images)) <= min(longest, total):
                chosen.append(probes)
                total -= seconds
        return Screening(
            [probe for turn in zip_longest(*chosen) for probe in turn if probe], images
        )

    def _options(self, wall: float, total: float) -> Iterator[Screening]:
        """From the most thorough to the least."""
        train, useful = (
            self._problem.data.totals.train,
            min(constants.USEFUL_IMAGE_SIZE, self._sizes[0]),
        )
        samples = [
            n for n in constants.SCREENED_IMAGES if not n or 5 * self._problem.classes < n < train
        ]
        usual, short = constants.SCREENING_SHARES
        for share, sizes in (
            (usual, [s for s in self._sizes if s >= useful]),
            (short, self._sizes),
        ):
            for size, images in product(sizes, samples):
                yield self._within(size, images, max(share, 0.5) * wall, share * total)

    def for_time(self, wall: float, total: float) -> Screening:
        """The two best models there can be, or one of them if two would need small images."""
        if not self._models:
            return Screening()
        options = [option for option in self._options(wall, total) if option.probes]
        held = {model for option in options for model in option.models}
        # The largest models are for budgets that have room to spare.
        usual = [m for m in self._models if m in held and not backbone_named(m).needs_gpu]
        best = set(usual[: constants.FINE_TUNED_MODELS])

        def merit(option: Screening) -> tuple[bool, int, int]:
            size, count = option.probes[0]["image_size"], len(best & {*option.models})
            sharp = size >= min(constants.LEAST_PROBE_SIZE, self._sizes[0])
            return sharp and count > 0, min(size, constants.USEFUL_IMAGE_SIZE), count

        return max(options, key=merit, default=Screening())

    def for_epochs(self, budget_epochs: float) -> Screening:
        """At the largest size that the limits admit, with as many probes as the budget allows."""
        options = (self._within(size, None, math.inf, math.inf) for size in self._sizes)
        probes = next((option.probes for option in options if option.probes), [])
        sample = constants.SCREENED_IMAGES[1]
        large = self._estimator.speed.device == "cpu" and self._problem.data.totals.train > sample
        count = max(1, int(constants.PROBE_EPOCHS_SHARE * budget_epochs))
        return Screening(probes[:count], sample if large else None)
