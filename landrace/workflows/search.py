"""`landrace search`: its plan, its budget and its report."""

import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from uuid import uuid4

from landrace.config import SearchSettings
from landrace.deploy.earlier import EarlierFolder, is_model_folder
from landrace.execution.pool import Pool
from landrace.models.speed import nominal_speed
from landrace.planning.gpu_sharing import shared_planner
from landrace.planning.planner import Planner
from landrace.planning.problem import Problem
from landrace.recipes.families import family_named
from landrace.recipes.genes import Gene, Genome, values_of
from landrace.recipes.layers import image_shape
from landrace.recipes.recipe import DataOptions, Recipe
from landrace.reports.forecast import Forecast
from landrace.reports.words import plan_lines
from landrace.runs.events import Created
from landrace.runs.plan import Plan
from landrace.runs.recorder import Recorder
from landrace.runs.state import RunState, read_run
from landrace.scheduling.pipelines import search_scheduler
from landrace.scheduling.scheduler import Scheduler
from landrace.search.space import Space
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError
from landrace.util.units import Budget
from landrace.workflows.images import ImageWorkflow
from landrace.workflows.inputs import Needs, fetch_weights, image_files
from landrace.workflows.request import Request
from landrace.workflows.resume import DEFAULT_BUDGET, resumed_budget, stored_settings
from landrace.workflows.workflow import check_budget_suits, fit_pool_to

# How long a plan waits for one more worker: at most these seconds, and this share of the budget.
_GATHER_SECONDS, _GATHER_SHARE = 300, 0.05
_INHERITED = 4
# An extension is told of a new plan whose candidates could be this many times as costly.
_WORTH_A_NEW_PLAN = 1.2
# A download that took more of the budget than this calls for a smaller plan.
_REPLAN_SHARE = 0.05


def _inherited(location: str | None) -> list[Genome]:
    """An earlier run's champions and its next best. Only their genes carry over."""
    if location is None or is_model_folder(location):
        return []
    earlier = read_run(location)
    best = dict.fromkeys(
        [*earlier.champions.values(), *[c for c in earlier.ranked() if c.evolved][:_INHERITED]]
    )
    if not any(candidate.genes for candidate in earlier.ranked()):
        raise InputError(f"{location} has no scored candidate to start from.")
    return [candidate.genes for candidate in best if candidate.evolved]


def _weights_in(genes: Mapping[str, Gene], problem: Problem) -> set[str]:
    """The pretrained weights that any genome of a space would need."""
    space, weights = Space(genes), set()
    for family in values_of(genes["family"]) if problem.settings.pretrained else ():
        names = family_named(family).weights_genes
        for values in product(*(values_of(genes[name]) for name in names)):
            genome = space.nearest(
                {"family": family, "views": 0, **dict(zip(names, values, strict=True))}
            )
            weights.add(problem.recipe(genome).network.weights)
    return weights


def _contents(plan: Plan) -> set[object]:
    return {*plan.families, *plan.references.items()}


def _measure_latency(classes: int, recipe: Recipe) -> float | None:
    from landrace.deploy import onnx

    return onnx.measure_latency(recipe, classes)


class Search(ImageWorkflow):
    """A new search, or one that resumes, is extended or is told to finish."""

    command = "search"

    def __init__(self, request: Request, settings: SearchSettings, finish_now: bool) -> None:
        self.request, self._finish_now = request, finish_now
        self.operation = self._settings = settings
        self._budget, self._extends = settings.budget or DEFAULT_BUDGET, False
        self._earlier: EarlierFolder | None = None

    def earlier(self) -> EarlierFolder | None:
        if not self._earlier and (given := self._settings.warm_start) and is_model_folder(given):
            self._earlier = EarlierFolder.read(given)
        return self._earlier

    def adopt(self, state: RunState) -> None:
        self._settings = stored_settings(state, self._settings)
        self._budget, self._extends = resumed_budget(state, self._settings.budget)

    def data_settings(self) -> tuple[DataOptions, int]:
        return self._settings.data, self._settings.split_seed

    def has_work(self, state: RunState) -> bool:
        # Format 1 could finish with a champion whose last weights were never tested.
        tested = all(champion.test for champion in state.champions.values())
        if state.ending == "finished" and tested and not self._extends:
            self.request.observer.say("This search is finished. A larger --budget extends it.")
            return False
        return True

    def _problem(self, state: RunState) -> Problem:
        return Problem(self._settings, state.head.data, state.plan.latency_rates)

    def needs(self, state: RunState) -> Needs:
        return self._needs_of(state.plan, self._problem(state))

    @staticmethod
    def _needs_of(plan: Plan, problem: Problem) -> Needs:
        shapes, weights = Needs.of(plan.references.values())
        shapes |= {image_shape(size, problem.aspect_ratio) for size in plan.image_sizes}
        gene = plan.space.get("teacher_weight")
        if plan.teacher_weight or (gene and gene.value(1)):
            weights.add(Recipe.teacher)
        weights = weights.union(*(recipe.teachers for recipe in plan.continued))
        return Needs(shapes, weights | _weights_in(plan.space, problem))

    def head(self, pool: Pool) -> Created:
        check_budget_suits(self._budget, pool)
        problem = self._new_problem()
        if pool.has_other_nodes and self._budget.timed:
            self._prepare_before_renting(problem, pool)
            pool.gather(min(_GATHER_SECONDS, _GATHER_SHARE * self._wall_budget(pool).amount))
        plan = self._plan(problem, pool)
        settings, given = self._settings.identity(), self._settings.given()
        head = Created(uuid4().hex, "search", self.data, settings, given, self._budget, plan)
        head.earlier = folder.model if (folder := self.earlier()) else None
        return head

    def _new_problem(self) -> Problem:
        problem = Problem(self._settings, self.data)
        if self._settings.needs_latency:
            from landrace.deploy.onnx import measure_latency_rates

            problem.latency_rates = measure_latency_rates(problem.classes)
        return problem

    def _wall_budget(self, pool: Pool) -> Budget:
        """The planner knows only time and epochs."""
        if self._budget.unit != "gpu_seconds":
            return self._budget
        clock = self.request.clock
        left = (self._budget.amount - clock.gpu_seconds()) / pool.gpus
        return Budget(clock.spent_seconds() + left, "seconds")

    def _planner(self, problem: Problem, pool: Pool, measure: bool) -> Planner:
        """Without `measure`, it takes the speed of a typical machine."""
        speed = nominal_speed(pool.gpu)
        if measure:
            from landrace.train.timing import measure_speed

            self.request.observer.say("Measuring this hardware.")
            speed = pool.call(measure_speed, pool.gpu, pool.threads, self._settings.precision)
        earlier = folder.model if (folder := self.earlier()) else None
        spent, disk = self.request.clock.spent_seconds(), shutil.disk_usage(cache_folder()).free / 2
        inherited = _inherited(self._settings.warm_start)
        latency = partial(_measure_latency, problem.classes)
        return Planner(problem, speed, pool.workers, spent, disk, inherited, earlier, latency)

    def _prepare_before_renting(self, problem: Problem, pool: Pool) -> None:
        """The real plan needs a GPU to be measured, so get ready what a likely one would need."""
        if pool.gpu and (
            likely := self._planner(problem, pool, False).fit(self._wall_budget(pool))
        ):
            needs = self._needs_of(likely, problem)
            fetch_weights(needs.weights)
            image_files(self.dataset, needs.image_shapes, pool, self.request.observer)

    def _plan(self, problem: Problem, pool: Pool) -> Plan:
        planner, clock = self._planner(problem, pool, self._budget.timed), self.request.clock
        plan = planner.plan(budget := self._wall_budget(pool))
        fetch_weights(self._needs_of(plan, problem).weights)
        if (
            budget.timed
            and clock.spent_seconds() > planner.spent_seconds + _REPLAN_SHARE * budget.amount
        ):
            planner.spent_seconds = clock.spent_seconds()
            plan = planner.plan(budget)
        return (budget.timed and self._plan_for_shared_gpus(planner, plan, pool)) or plan

    def forecast(self, state: RunState, pool: Pool, measure: bool) -> Forecast:
        """What it would do and use. It downloads no weights and makes no run."""
        check_budget_suits(self._budget, pool)
        if state.exists:
            problem, plan = self._problem(state), state.plan
        else:
            problem = self._new_problem()
            planner = self._planner(problem, pool, measure and self._budget.timed)
            plan = planner.plan(self._wall_budget(pool))
        return Forecast(
            plan,
            problem,
            self._needs_of(plan, problem).image_shapes,
            self._budget,
            state.spent,
            pool.workers,
            pool.gpus,
            pool.describe(),
            self._settings.gpu_price or state.start.gpu_price,
            measured=state.exists or measure,
        )

    def _plan_for_shared_gpus(self, planner: Planner, plan: Plan, pool: Pool) -> Plan | None:
        def time_jobs(recipe: Recipe, counts: list[int]) -> dict[int, float]:
            from landrace.train.gpu_sharing import time_side_by_side

            images = planner.problem.data.totals[:2]
            return pool.call(
                time_side_by_side, recipe, planner.problem.classes, images, counts, True
            )

        budget = self._wall_budget(pool)
        shared = shared_planner(planner, plan, budget, pool.most_workers_per_gpu(), time_jobs)
        if not shared:
            return None
        shared.spent_seconds = self.request.clock.spent_seconds()
        # Slower workers may no longer finish a family or a reference in time.
        fitted = shared.fit(budget)
        if not (fitted and _contents(fitted) >= _contents(plan)):
            return None
        return replace(shared.plan(budget), workers_per_gpu=shared.workers // planner.workers)

    def announce(self, state: RunState, pool: Pool) -> tuple[Budget | None, bool]:
        fit_pool_to(self._budget, pool)
        plan, say = state.plan, self.request.observer.say
        pool.share_gpus(plan.workers_per_gpu)
        for line in plan_lines(plan, self._budget, pool.describe()):
            say(line)
        for note in self._extension_notes(state, pool) if self._extends else plan.notes:
            say(note)
        return self._budget, self._extends

    def _extension_notes(self, state: RunState, pool: Pool) -> Iterator[str]:
        yield f"Extending it from {state.budget}."
        planner = Planner(self._problem(state), state.plan.speed, pool.workers)
        larger = planner.fit(self._wall_budget(pool))
        if larger and larger.epoch_limit > _WORTH_A_NEW_PLAN * state.plan.epoch_limit:
            again = ["landrace", "search", self.request.data, "--out", f"{state.store}-2"]
            yield (
                "The plan stays as it was. This budget would admit larger models in a new search: "
                + shlex.join([*again, "--budget", str(self._budget), "--from", str(state.store)])
            )

    def scheduler(self, recorder: Recorder) -> Scheduler:
        problem = self._problem(recorder.state)
        latency = partial(_measure_latency, problem.classes)
        return search_scheduler(recorder, problem, latency, self._finish_now)

    def conclude(self, state: RunState) -> None:
        from landrace.reports.html import write_reports

        write_reports(state)
