"""The phase in which a strategy breeds candidates, and which ends with each leader finished."""

from collections.abc import Callable
from functools import lru_cache

from landrace.planning.problem import Problem
from landrace.recipes.genes import Genome
from landrace.recipes.recipe import Recipe
from landrace.runs.candidate import Candidate
from landrace.runs.records import Origin
from landrace.runs.training import Training
from landrace.scheduling.budget import BudgetTracker, TimeTracker
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.scheduling.reserves import Reserves
from landrace.scheduling.screening import can_still_win, promising_models, screening_is_over
from landrace.scheduling.stop_rules import StopRules
from landrace.scheduling.trials import Kind, kinds_due
from landrace.search.chooser import Chooser
from landrace.search.history import History, Proposal
from landrace.search.space import Space
from landrace.train.tasks import Task
from landrace.util.errors import LandraceError


class EvolutionPhase(Phase):
    """The strategy reads the run's own record of its candidates, so there is nothing to replay."""

    def __init__(
        self, jobs: Jobs, problem: Problem, budget: BudgetTracker, rules: StopRules
    ) -> None:
        super().__init__(jobs)
        self._problem, self._budget, self._rules = problem, budget, rules
        self._plan = plan = self.state.plan
        self._evolved_families = plan.evolved_families
        self._decoded = lru_cache(maxsize=2048)(lambda key: problem.recipe(dict(key), plan.epochs))
        self._starting = [self._recipe(genome) for genome in plan.starting_genomes]
        timed = isinstance(budget, TimeTracker)
        self._history = History(
            Space(plan.space, plan.with_prefix),
            plan.rungs,
            self.state.population,
            cost=(lambda genome: budget.epoch_seconds(self._recipe(genome))) if timed else None,
            minimize=self._size if problem.settings.minimize else None,
            within_branches=plan.has_trials,
        )
        self._models: set[str] | None = None
        """The backbones that may be bred, which the screening tells."""
        self._chooser = self._new_chooser()

    def _new_chooser(self) -> Chooser:
        settings, starting = self._problem.settings, self._plan.starting_genomes
        return Chooser(self._history, settings.strategy, settings.seed, self._feasible, starting)

    def _recipe(self, genome: Genome) -> Recipe:
        return self._decoded(tuple(genome.items()))

    def _size(self, genome: Genome) -> float:
        return self._problem.size(self._recipe(genome), self._problem.settings.minimize or "")

    def _feasible(self, genome: Genome) -> bool:
        if genome["family"] not in self._evolved_families:
            return False
        if "backbone" in genome and genome["backbone"] not in (self._models or ()):
            return False
        recipe, budget = self._recipe(genome), self._budget
        try:
            # By either estimate, or on a slow day no child could be as large as its parents.
            seconds = min(budget.epoch_seconds(recipe), budget.estimator.epoch_seconds(recipe))
        except LandraceError:
            return False
        quick = seconds <= self._plan.epoch_limit or genome in self._plan.starting_genomes
        return quick and self._problem.within_limits(recipe)

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        if self.state.finalists:
            return None
        if self._models is None and self._plan.probes and screening_is_over(self.state):
            self._models = promising_models(self.state)
            self._chooser = self._new_chooser()
        stopped = self.state.evolution_closed or self._rules.stalled()
        task = None if stopped else self._ask_strategy(reserved)
        return task or self._finish_a_leader()

    def _ask_strategy(self, reserved: Callable[[], float]) -> Task | None:
        while chosen := self._choose(self._budget.left() - reserved()):
            if not isinstance(chosen, Proposal):
                return self._resume(self.state.trainings[chosen.id])
            recipe, stop = self._recipe(chosen.genes), self._plan.rungs[0]
            if task := self.jobs.start_candidate(
                recipe, stop, Origin.EVOLUTION, chosen.genes, chosen.parents
            ):
                return task
        return None

    def _choose(self, available: float) -> Proposal | Candidate[str] | None:
        reserves = Reserves(self.state, self._budget, self._starting, available)
        due = kinds_due(self.state, self._budget) if self._plan.has_trials else None

        def affordable(genes: Genome, epochs_done: int) -> bool:
            recipe = self._recipe(genes)
            is_new_offspring = not epochs_done and genes not in self._plan.starting_genomes
            if is_new_offspring and not self._worth_starting(recipe, due):
                return False
            return reserves.admits(recipe, epochs_done)

        return self._chooser.choose(affordable)

    def _worth_starting(self, offspring: Recipe, due: set[Kind] | None) -> bool:
        """Offspring wait for the screening, and a short search breeds only likely winners."""
        if self._plan.probes and self._models is None:
            return False
        if self._plan.is_short and not can_still_win(offspring.network.competes_as, self.state):
            return False
        if due is not None and Kind.of(offspring) not in due:
            return False
        return not self._too_small(offspring)

    def _too_small(self, recipe: Recipe) -> bool:
        """When a budget runs low only tiny networks still fit, and they cannot compete."""
        leader, seconds = (
            self.state.leaders.get(recipe.network.competes_as),
            self._budget.estimator.epoch_seconds,
        )
        least = (
            self._plan.least_cost_share * seconds(leader.recipe) if leader and leader.evolved else 0
        )
        return seconds(recipe) < least

    def _resume(self, candidate: Training) -> Task:
        return self.jobs.resume(candidate, self._history.next_rung(candidate))

    def _finish_a_leader(self) -> Task | None:
        """Unless a job that is out may yet put another of its family ahead."""
        contested = {c.family for c in self.state.candidates if c.running_to and c.epochs}
        for leader in self.state.leaders.values():
            waiting = not (leader.finished or leader.timed_out or leader.family in contested)
            if leader.evolved and waiting:
                return self._resume(leader)
        return None
