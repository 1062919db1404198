"""Fit a search to its budget and its machine."""

import math
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest

from landrace.data.cache import cache_bytes
from landrace.models.speed import MeasureLatency
from landrace.planning import constants
from landrace.planning.continuation import ContinuationPlanner
from landrace.planning.estimates import Estimator
from landrace.planning.fine_tuning import best_fine_tune, fine_tuning_options
from landrace.planning.problem import Problem
from landrace.planning.room import Room
from landrace.planning.screening import Screening, ScreeningPlanner
from landrace.planning.starting import StartingGenomes
from landrace.planning.trials import TrialPlanner
from landrace.recipes.families import SEARCHED_FAMILIES, family_named
from landrace.recipes.genes import Choice, Genome, StoredGene
from landrace.recipes.genome import for_families
from landrace.recipes.layers import image_shape
from landrace.recipes.presets import PAPERS, YARDSTICK
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EarlierModel
from landrace.runs.plan import Plan, Speed
from landrace.search.history import default_rungs
from landrace.search.space import Space
from landrace.util.errors import InputError
from landrace.util.units import Budget


@dataclass
class Planner:
    """Makes the `Plan` for a budget. It reads no clock and touches no device itself."""

    problem: Problem
    speed: Speed
    workers: int
    spent_seconds: float = 0.0
    cache_bytes: float = math.inf
    """The disk that the image cache may use."""
    inherited: list[Genome] = field(default_factory=list)
    """The best genomes of an earlier run."""
    earlier: EarlierModel | None = None
    measure_latency: MeasureLatency | None = None
    """To time the probes before any worker is busy, beside which they would measure slower."""

    def __post_init__(self) -> None:
        self.estimator = Estimator(self.problem.data, self.speed)
        self._continuation = ContinuationPlanner(self.earlier, self.problem, self.estimator)
        self._starts = StartingGenomes(self.problem, self.estimator)
        self._trials = TrialPlanner(self.problem, self.estimator, self._starts, self.cache_bytes)
        sizes = [size for size in self._starts.sizes if size <= self._starts.paper_size]
        self._screening = ScreeningPlanner(self.problem, self.estimator, sizes)
        evolved = [family for family in self.problem.families if not family_named(family).screened]
        cheapest = {family: self._starts.cheapest(family) for family in evolved}
        self._cheapest = {family: recipe for family, recipe in cheapest.items() if recipe}

    def plan(self, budget: Budget) -> Plan:
        """The plan, with notes on what it leaves out. A budget that is too small is refused."""
        if plan := self.fit(budget):
            return replace(plan, notes=list(self._left_out(plan, budget)))
        if not (self._cheapest or self._screening.possible):
            raise InputError("No network is within the limits and genes given. Loosen them.")
        # The next start pays for reading the data again, so leave it a margin.
        later = replace(self, spent_seconds=self.spent_seconds + 5)
        what = "the papers' networks" if self.problem.settings.with_papers else "any model"
        raise InputError(
            f"A budget of {budget} is too small to train {what} on this data and machine. "
            f"The least is --budget {later._least_budget(budget, lambda plan: True)}."
        )

    def fit(self, budget: Budget) -> Plan | None:
        """None if the budget is too small for any model, or for the references it must hold."""
        room = self._room(budget)
        if room.wall <= 0:
            return None
        screening = self._plan_screening(room)
        evolution = self._room_for_evolution(room, screening)
        epochs = self.problem.settings.epochs or self._epochs(evolution)
        families = self._families(
            room, epochs, 1 if evolution is room else constants.LEAST_MODELS_SHARE
        )
        if not (families or screening.probes):
            return None
        references = self._references(room, epochs)
        continued = list(self._continuation.recipes(room, epochs))
        share_left = 1 - self._share(room, epochs, *references.values())
        share_left *= 1 - sum(self._share(room, recipe.epochs, recipe) for recipe in continued)
        least = self._share(room, epochs, *(self._cheapest[family] for family in families))
        if self.problem.settings.with_papers and (not references or share_left < least):
            return None
        trainings = self._trainings(evolution, screening)
        limit = self._epoch_limit(evolution, epochs, share_left, trainings)
        limit, genomes = self._starting_genomes(families, limit, trainings)
        if trainings >= constants.LEAST_TRAININGS:
            genomes += self._backbone_genomes(screening, limit)
        # A search that breeds little should not spend its time on caching sizes for offspring.
        breeds = not screening.probes or trainings >= constants.LEAST_TRAININGS
        begun, larger = [*genomes, *screening.probes], self._fine_tuned_sizes(room, screening)
        sizes = self._image_sizes(room, begun, limit if breeds else 0.0, larger)
        for genome in begun:
            genome["image_size"] = max([s for s in sizes if s <= genome["image_size"]] or sizes[:1])
        # One whose size could not be cached may have moved to larger images, and over a limit.
        screening = replace(
            screening, probes=list(filter(self._screening.admits, screening.probes))
        )
        if not (families or screening.probes):
            return None
        genes = self.problem.genes | {"image_size": Choice(*sizes, ordered=True)}
        if screening.probes:
            families.append(screening.probes[0]["family"])
            genes["backbone"] = Choice(*screening.models, when=genes["backbone"].when)
        plan = Plan(
            genes={
                name: StoredGene.of(gene) for name, gene in for_families(genes, families).items()
            },
            epochs=epochs,
            rungs=default_rungs(epochs),
            epoch_limit=limit,
            starting_genomes=genomes,
            references=references,
            speed=self.speed,
            workers=self.workers,
            latency_rates=self.problem.latency_rates,
            probes=screening.probes,
            screened_images=screening.images,
            evolution_share=evolution.total / room.total,
            least_cost_share=0 if self.problem.settings.minimize else constants.LEAST_COST_SHARE,
            continued=continued,
            # Only a small model has anything to learn from a teacher as large as the backbones.
            teacher_weight=self.problem.teacher_weight
            * bool(self.problem.limits and screening.probes),
        )
        if self._trials.suits(plan, room, units := self._units(room)):
            return self._trials.revised(plan, room, units, self.inherited)
        return plan

    def _plan_screening(self, room: Room) -> Screening:
        by = self._screening
        found = by.for_time(room.wall, room.total) if room.timed else by.for_epochs(room.total)
        measure = self.measure_latency if "latency" in self.problem.limits else None
        if measure and by.rule_out_slow(found, measure):
            return self._plan_screening(room)
        return replace(found, probes=[dict(probe) for probe in found.probes])

    def _room_for_evolution(self, room: Room, screening: Screening) -> Room:
        if not screening.probes:
            return room
        share = (
            constants.evolution_share(self._units(room))
            if room.timed
            else constants.EPOCH_BUDGET_EVOLUTION_SHARE
        )
        return Room(room.timed, room.wall, share * room.total)

    def _trainings(self, room: Room, screening: Screening) -> float:
        """How many full trainings of the dearest candidate evolution's time has to hold."""
        if not room.timed:
            return math.inf
        # Beside backbones, a short search trains each of the papers' families only once.
        return constants.trainings_for_time(
            self._units(room), 2 if screening.probes else constants.LEAST_TRAININGS
        )

    def _backbone_genomes(self, screening: Screening, limit: float) -> list[Genome]:
        """For each screened model, the deepest fine-tune whose epochs evolution can afford."""
        genomes, space = [], Space(self.problem.genes)
        for probe in screening.firsts:
            options = fine_tuning_options(probe, self.problem.recipe(probe), [])
            found = best_fine_tune(
                options,
                self.problem,
                space.nearest,
                lambda r: self.estimator.epoch_seconds(r) <= constants.STARTING_SHARE * limit,
            )
            genomes += [found[0]] if found else []
        return genomes

    def _fine_tuned_sizes(self, room: Room, screening: Screening) -> set[int]:
        """The image sizes that the long fine-tunes may reach."""
        sizes, space = set(), Space(self.problem.genes)
        for probe in screening.firsts[: constants.FINE_TUNED_MODELS] if room.timed else ():
            options = fine_tuning_options(probe, self.problem.recipe(probe), self._starts.sizes)
            found = best_fine_tune(
                options,
                self.problem,
                space.nearest,
                lambda r: self.estimator.training_seconds(r, r.epochs) <= room.wall,
            )
            sizes |= {found[1].image_size} if found else set()
        return sizes

    def _room(self, budget: Budget) -> Room:
        if not budget.timed:
            return Room(False, budget.amount, budget.amount)
        least = self._cheapest.values()
        closing = sum(map(self.estimator.test_seconds, least)) + self.estimator.ending_seconds(
            least
        )
        wall = budget.amount - (self.spent_seconds + constants.START_SECONDS + closing)
        return Room(True, wall, wall * self.workers)

    def _unit_seconds(self, image_size: int) -> float:
        return self.estimator.epoch_seconds(replace(YARDSTICK, image_size=image_size))

    def _units(self, room: Room) -> float:
        return room.total / self._unit_seconds(self._starts.paper_size)

    def _share(self, room: Room, epochs: int, *recipes: Recipe) -> float:
        """The part of the budget that training these in full would take."""
        costs = (
            self.estimator.training_seconds(r, epochs) if room.timed else epochs for r in recipes
        )
        return sum(cost / room.total for cost in costs)

    def _epochs(self, room: Room) -> int:
        if not room.timed:
            epochs = constants.epochs_for_epoch_budget(room.total)
        else:
            units = self._units(room)
            epochs = constants.epochs_for_time(units)
            if self.problem.settings.pretrained:
                at_full_size = (
                    units / constants.trainings_for_time(units) / constants.FULL_SIZE_UNITS
                )
                epochs = min(epochs, max(int(at_full_size), constants.FINE_TUNING_EPOCHS))
        return min(max(epochs, constants.MIN_EPOCHS), constants.MAX_EPOCHS)

    def _families(self, room: Room, epochs: int, share: float) -> list[str]:
        """Those whose cheapest models can all be finished: the table's first, then by cost."""
        shares = {family: self._share(room, epochs, r) for family, r in self._cheapest.items()}
        first, families = SEARCHED_FAMILIES[0].name, list[str]()
        for family in sorted(shares, key=lambda family: (family != first, shares[family])):
            in_time = shares[family] * room.total <= room.wall
            if in_time and sum(shares[each] for each in [*families, family]) <= share:
                families.append(family)
        return families

    def _reference(self, name: str, image_size: int, epochs: int) -> Recipe:
        recipe = self.problem.with_settings(
            replace(PAPERS[name], image_size=image_size, epochs=epochs)
        )
        return (
            recipe if recipe.pretrained else replace(recipe, network=recipe.network.from_scratch())
        )

    def _references_within(
        self, room: Room, epochs: int, names: Sequence[str], image_size: int, share: float
    ) -> dict[str, Recipe]:
        """All of these references, or none if they do not fit."""
        recipes = {name: self._reference(name, image_size, epochs) for name in names}
        shares = [self._share(room, epochs, recipe) for recipe in recipes.values()]
        longest = max(shares, default=0) * room.total / room.wall
        in_time = room.total == room.wall or longest <= constants.LONGEST_REFERENCE_SHARE
        return recipes if in_time and sum(shares) < share else {}

    def _references(self, room: Room, epochs: int) -> dict[str, Recipe]:
        paper_size = self._starts.paper_size
        if self.problem.settings.with_papers:
            smallest, *larger = (size for size in self._starts.sizes if size <= paper_size)
            options = [
                (list(PAPERS), size, constants.FORCED_REFERENCE_SHARE) for size in larger[::-1]
            ]
            options.append((list(PAPERS), smallest, constants.SMALLEST_REFERENCE_SHARE))
        elif room.timed or self.speed.device != "cpu":
            names = [n for n, paper in PAPERS.items() if paper.family.name in self.problem.families]
            costs = {
                n: self._share(room, epochs, self._reference(n, paper_size, epochs)) for n in names
            }
            choices = [names, *([name] for name in sorted(names, key=costs.__getitem__))]
            options = [(each, paper_size, constants.REFERENCE_SHARE) for each in choices]
        else:
            options = []
        return next(filter(None, (self._references_within(room, epochs, *o) for o in options)), {})

    def _epoch_limit(self, room: Room, epochs: int, share_left: float, trainings: float) -> float:
        """The most seconds that a candidate's epoch may take."""
        if room.timed:
            fair = share_left * room.total / trainings
            return min(fair, constants.LONGEST_TRAINING_SHARE * room.wall) / epochs
        if self.speed.device == "cpu":
            return constants.CPU_EPOCH_LIMIT_UNITS * self._unit_seconds(constants.PAPER_IMAGE_SIZE)
        return 1e9

    def _starting_genomes(
        self, families: list[str], limit: float, trainings: float
    ) -> tuple[float, list[Genome]]:
        """The epoch limit, raised to admit every family, and the genomes with families in turn."""
        most = max(1, int(min(trainings, 99) / 2.5))
        floors = {f: 1.001 * self.estimator.epoch_seconds(self._cheapest[f]) for f in families}
        own = (
            self._starts.choose(f, max(constants.STARTING_SHARE * limit, floors[f]), most)
            for f in families
        )
        in_turn = list(chain.from_iterable(zip_longest(*own)))
        limit = max([limit, *floors.values()])
        inherited = [
            self._starts.shrink(g, limit) for g in self.inherited if g["family"] in families
        ]
        return limit, [genome for genome in inherited + in_turn if genome]

    def _image_sizes(
        self, room: Room, genomes: list[Genome], limit: float, more: set[int]
    ) -> list[int]:
        """The affordable sizes, thinned until their cache fits the disk and the time."""
        sizes = sorted({*self._starts.affordable_sizes(genomes, limit), *more})

        def size_bytes(size: int) -> int:
            return cache_bytes(
                self.problem.data.images, image_shape(size, self.problem.aspect_ratio)
            )

        needed, most = more | {genome["image_size"] for genome in genomes}, self.cache_bytes
        if room.timed:
            pixels = constants.CACHE_SHARE * room.wall * constants.CACHED_PIXELS_PER_SECOND
            most = min(most, 3 * pixels)
        while len(sizes) > 1 and sum(size_bytes(size) for size in sizes) > most:
            sizes.remove(max(set(sizes) - needed or sizes[:-1]))
            if size_bytes(sizes[-1]) > most and len(sizes) > 1:
                sizes.pop()
        return sizes

    def _least_budget(self, start: Budget, wanted: Callable[[Plan], bool]) -> Budget | None:
        """About the smallest budget above `start` whose plan is as wanted."""
        amount, by_estimates = start.amount, copy(self)
        by_estimates.measure_latency = None
        while amount < 1e7:
            amount *= 1.3
            step = 1 if not start.timed else 10 if amount < 180 else 60 if amount < 7200 else 3600
            budget = Budget(amount := math.ceil(amount / step) * step, start.unit)
            if (plan := by_estimates.fit(budget)) and wanted(plan):
                return budget
        return None

    def _left_out(self, plan: Plan, budget: Budget) -> Iterator[str]:
        def needs(wanted: Callable[[Plan], bool]) -> str:
            enough = self._least_budget(budget, wanted)
            return f"--budget {enough}" if enough else "a longer time budget"

        for family in (family for family in self.problem.families if family not in plan.families):
            if family in self._cheapest or (
                family_named(family).screened and self._screening.possible
            ):
                yield f"Left out: {family}, which needs {needs(partial(_has_family, family))}."
            else:
                yield f"Left out: {family}, because none of it is within the limits."
        if (larger := [size for size in self._starts.sizes if size > max(plan.image_sizes)]) and (
            not plan.probes or larger[0] <= self._starts.paper_size
        ):
            enough = needs(lambda other: larger[0] in other.image_sizes)
            yield f"Left out: images of {larger[0]} px and more, which need {enough}."
        yield from self._continuation.left_out(plan.continued)
        relevant = [name for name, paper in PAPERS.items() if paper.family.name in plan.families]
        if missing := [name for name in relevant if name not in plan.references]:
            enough = needs(lambda other: all(name in other.references for name in missing))
            yield (
                f"Left out: the papers' own {' and '.join(missing)}, and other networks that "
                f"large. Use {enough}, or add --with-papers."
            )


def _has_family(family: str, plan: Plan) -> bool:
    return family in plan.families
