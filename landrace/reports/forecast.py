"""What a search would do, and the disk, the time and the money that it would take."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import mean
from typing import Any

from landrace.data.cache import cache_bytes
from landrace.models.cost import cost_of
from landrace.planning.estimates import Estimator
from landrace.planning.problem import Problem
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.reports.spending import cost_text
from landrace.reports.words import plan_lines
from landrace.runs.plan import Plan
from landrace.util.files import in_units
from landrace.util.units import Budget, Spent, duration

# The weights and two moments of the optimizer, in float32.
_CHECKPOINT_BYTES_PER_PARAMETER = 12
# Of the frozen layers' outputs for each pixel of an image, as docs/files.md gives them at 224 px.
_PROBE_BYTES, _VIEW_BYTES = 0.7e6 / 224**2, 4 * 1.2e6 / 224**2


@dataclass
class Forecast:
    """Of a plan, for what is left of its budget."""

    plan: Plan
    problem: Problem
    image_shapes: set[Shape]
    budget: Budget
    spent: Spent
    workers: int
    gpus: int
    hardware: str
    gpu_price: float | None
    measured: bool
    """Whether the plan is for this hardware's speed, and not for a typical one."""

    def _first_recipes(self) -> list[Recipe]:
        genomes = self.plan.starting_genomes or self.plan.probes
        return [self.problem.recipe(genome, self.plan.epochs) for genome in genomes]

    def _epoch_seconds(self) -> float:
        estimator = Estimator(self.problem.data, self.plan.speed)
        return mean(map(estimator.epoch_seconds, self._first_recipes()))

    @property
    def seconds(self) -> float:
        left = max(0.0, self.budget.amount - self.budget.used(self.spent))
        if self.budget.timed:
            return left / self.budget.pace(self.gpus)
        return left * self._epoch_seconds() / self.workers

    @property
    def gpu_hours(self) -> float:
        return self.seconds * self.gpus / 3600

    @property
    def cache_bytes(self) -> int:
        plan, data = self.plan, self.problem.data
        seen = data.totals.train + data.totals.validation
        frozen = [(_PROBE_BYTES, side) for side in {probe["image_size"] for probe in plan.probes}]
        on_views = [genome for genome in plan.starting_genomes if genome.get("views")]
        frozen += [(_VIEW_BYTES, genome["image_size"]) for genome in on_views[:1]]
        outputs = sum(seen * size * side**2 for size, side in frozen)
        return int(outputs) + sum(cache_bytes(data.images, shape) for shape in self.image_shapes)

    @property
    def run_bytes(self) -> int:
        """If every candidate had only its first rung, and so left a checkpoint."""
        sizes = [
            cost_of(recipe, self.problem.classes).parameters for recipe in self._first_recipes()
        ]
        epochs = self.seconds * self.workers / self._epoch_seconds()
        bred = self.plan.evolution_share * epochs / self.plan.rungs[0]
        candidates = bred + len(self.plan.probes) + len(self.plan.references)
        size = candidates * mean(sizes) * _CHECKPOINT_BYTES_PER_PARAMETER
        return int(min(size, self.problem.settings.checkpoint_limit))

    def lines(self) -> Iterator[str]:
        yield from plan_lines(self.plan, self.budget, self.hardware)
        yield from self.plan.notes
        yield (
            f"Disk: about {in_units(self.cache_bytes)} of cache on each machine, and up to about "
            f"{in_units(self.run_bytes)} in the run."
        )
        about = "" if self.budget.timed else "roughly "
        spending = cost_text(self.gpu_hours * 3600, self.gpu_price) if self.gpus else "no GPU hours"
        yield f"Time: {about}{duration(self.seconds)}, and {about * bool(self.gpus)}{spending}."
        if not self.measured:
            yield "The plan is for typical hardware. A real search measures its own."

    def as_plain(self) -> dict[str, Any]:
        return {
            "plan": list(plan_lines(self.plan, self.budget, self.hardware)),
            "left_out": self.plan.notes,
            "cache_bytes": self.cache_bytes,
            "run_bytes": self.run_bytes,
            "seconds": self.seconds,
            "gpu_hours": self.gpu_hours,
            "cost": self.gpu_price and self.gpu_price * self.gpu_hours,
        }
