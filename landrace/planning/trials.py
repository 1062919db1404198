"""Plan many brief trials and then long trainings, where few full trainings would fit."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from landrace.data.cache import cache_bytes
from landrace.models.cost import view_bytes
from landrace.planning import constants
from landrace.planning.estimates import Estimator
from landrace.planning.problem import Problem
from landrace.planning.room import Room
from landrace.planning.starting import StartingGenomes
from landrace.recipes.families import family_named
from landrace.recipes.genes import Choice, Genome, StoredGene
from landrace.recipes.layers import image_shape
from landrace.runs.plan import Plan
from landrace.search.space import Space

_MOST_VIEWS = 4
# A trial and the shortest long training that is worth having.
_LEAST_EPOCHS, _LEAST_CROP = 5, 0.5


def _prefix_of(genome: Genome) -> Genome:
    """The genes that decide what the frozen stages give."""
    own = family_named(genome["family"]).prefix_genes
    return {name: genome[name] for name in (*own, "frozen_stages", "image_size", "augmentation")}


class TrialPlanner:
    """Turns a plan of full trainings into one of trials, where that suits the budget."""

    def __init__(
        self, problem: Problem, estimator: Estimator, starts: StartingGenomes, disk_bytes: float
    ) -> None:
        self._problem, self._estimator, self._starts = problem, estimator, starts
        self._space, self._disk_bytes = Space(problem.genes), disk_bytes
        self._sizes = [size for size in starts.sizes if size <= starts.paper_size]

    def _image_bytes(self) -> int:
        shapes = (image_shape(size, self._problem.aspect_ratio) for size in self._sizes)
        return sum(cache_bytes(self._problem.data.images, shape) for shape in shapes)

    def suits(self, plan: Plan, room: Room, units: float) -> bool:
        """Only on a CPU, where trials have been measured."""
        settings, (least, most) = self._problem.settings, constants.TRIAL_UNITS
        other_work = plan.probes or plan.references or plan.continued
        return (
            room.timed
            and plan.speed.device == "cpu"
            and settings.pretrained
            and least <= units <= most
            and self._image_bytes() <= self._disk_bytes / 2
            and not (other_work or settings.epochs or settings.minimize)
            and all(family_named(family).whole_genome for family in plan.families)
        )

    def _shared_starts(self, family: str) -> Iterator[Genome]:
        """Those that the user's genes and limits allow, the best first."""
        problem, paper_size = self._problem, self._starts.paper_size
        least = min(constants.LEAST_SHARED_SIZE, paper_size)
        sizes = [size for size in reversed(self._sizes) if size >= least]
        for start, size in product(family_named(family).shared_genomes, sizes):
            wanted = self._starts.for_data(family, start) | {
                "image_size": size,
                "augmentation": 0.0,
            }
            genome = self._space.nearest(wanted) | {"views": 1}
            if _prefix_of(genome) == _prefix_of(wanted) and problem.within_limits(
                problem.recipe(genome)
            ):
                yield genome

    def _shared_start(self, family: str, room: Room, families: int, limit: float) -> Genome | None:
        """The best whose frozen stages the budget and the disk can hold, with a trial's crop."""
        problem, estimator = self._problem, self._estimator
        disk = min(constants.LARGEST_VIEW_BYTES, self._disk_bytes / 2 / families / _MOST_VIEWS)

        def share(genome: Genome) -> float:
            recipe = problem.recipe(genome)
            if view_bytes(recipe, problem.classes) * problem.data.totals.train > disk:
                return math.inf
            seconds = estimator.features_seconds(recipe) + estimator.test_seconds(recipe)
            part = min(room.total / families, room.wall)
            training = _LEAST_EPOCHS * self._epoch_seconds(genome | {"crop": _LEAST_CROP})
            return seconds / part if seconds + training <= part else math.inf

        starts = list(self._shared_starts(family))
        size = min(constants.USEFUL_SHARED_SIZE, self._starts.paper_size)
        useful = [genome for genome in starts if genome["image_size"] >= size]
        best = next((genome for genome in useful if share(genome) <= constants.PREFIX_SHARE), None)
        for genomes in (useful, starts):
            affordable = (g for g in genomes if share(g) <= constants.LARGEST_PREFIX_SHARE)
            best = best or min(affordable, key=share, default=None)
        if not best:
            return None
        cropped = [best | {"crop": crop} for crop in constants.TRIAL_CROPS]
        return next((g for g in cropped if self._epoch_seconds(g) <= limit), cropped[-1])

    def _epoch_seconds(self, genome: Genome) -> float:
        return self._estimator.epoch_seconds(self._problem.recipe(genome))

    def revised(self, plan: Plan, room: Room, units: float, inherited: Sequence[Genome]) -> Plan:
        """The plan as it is, if some family has no start that is cheap enough for a trial."""
        epochs, families, starts = constants.trial_epochs(units), plan.families, self._starts
        limit = min(constants.TRIAL_SHARE * room.total, constants.TRIALS_SHARE * room.wall / 2)
        limit /= epochs
        start_limit = constants.STARTING_SHARE * limit
        found = (
            self._shared_start(family, room, len(families), start_limit) for family in families
        )
        shared = list(filter(None, found))
        wanted = [starts.for_data(family, family_named(family).whole_genome) for family in families]
        limit = max([limit, *(self._epoch_seconds(g) / constants.STARTING_SHARE for g in shared)])
        sharing = {genome["family"] for genome in shared}
        inherited = [genome for genome in inherited if genome["family"] in families]
        on_views = [g for g in inherited if g.get("views") and g["family"] in sharing]
        wanted += [genome for genome in inherited if genome not in on_views]
        shrunk = (starts.shrink(genome, constants.STARTING_SHARE * limit) for genome in wanted)
        whole = list(filter(None, shrunk))
        if {genome["family"] for genome in shared + whole} != set(families):
            return plan
        # Trials are compared on equal crops.
        prefixes = {g["family"]: _prefix_of(g) | {"crop": g["crop"]} for g in shared}
        genes = plan.space | {"image_size": Choice(*self._sizes, ordered=True)}
        for name in set(constants.MISJUDGED_BY_TRIALS) - self._problem.settings.genes.keys():
            genes[name] = Choice((shared + whole)[0][name], ordered=True)
        if prefixes:
            genes["views"] = Choice(0, 1, when={"family": list(prefixes)})
        space = Space(genes)
        for genome in (space.nearest(g) | prefixes[g["family"]] for g in on_views):
            shared += [genome] * (self._epoch_seconds(genome) <= limit)
        return replace(
            plan,
            genes={name: StoredGene.of(gene) for name, gene in genes.items()},
            epochs=epochs,
            rungs=(epochs,),
            epoch_limit=limit,
            starting_genomes=shared + [space.nearest(g | {"views": 0}) for g in whole],
            evolution_share=constants.TRIALS_SHARE,
            prefixes=prefixes,
            teacher_weight=self._problem.teacher_weight,
        )
