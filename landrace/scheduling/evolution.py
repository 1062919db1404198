"""The phase in which a strategy breeds candidates, and which ends with each leader finished."""

import math
from collections.abc import Callable
from functools import lru_cache

from landrace.planning.problem import Problem
from landrace.recipes.genes import Genome
from landrace.recipes.recipe import Recipe
from landrace.runs.candidate import Candidate
from landrace.runs.events import EvolutionClosed
from landrace.runs.records import Failure, FailureKind, Role
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.scheduling.budget import BudgetTracker, TimeTracker
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.scheduling.reserves import Reserves
from landrace.search.chooser import Chooser
from landrace.search.history import History, Proposal
from landrace.search.space import Space
from landrace.train.tasks import Task, TaskResult
from landrace.util.errors import LandraceError

MeasureLatency = Callable[[Recipe], float | None]
"""Milliseconds, or None for a network that has no ONNX form."""


def next_candidate_name(state: RunState) -> str:
    return f"c{len(state.candidates) + 1:03d}"


class EvolutionPhase(Phase):
    """The strategy reads the run's own record of its candidates, so there is nothing to replay."""

    def __init__(
        self, jobs: Jobs, problem: Problem, budget: BudgetTracker, measure_latency: MeasureLatency
    ) -> None:
        super().__init__(jobs)
        self._problem, self._budget, self._measure_latency = problem, budget, measure_latency
        self._plan = plan = self.state.plan
        self._decoded = lru_cache(maxsize=2048)(lambda key: problem.recipe(dict(key), plan.epochs))
        self._starting = [self._recipe(genome) for genome in plan.starting_genomes]
        settings, timed = problem.settings, isinstance(budget, TimeTracker)
        self._history = History(
            Space(plan.space),
            plan.rungs,
            self.state.population,
            cost=(lambda genome: budget.epoch_seconds(self._recipe(genome))) if timed else None,
            minimize=self._size if settings.minimize else None,
        )
        self._chooser = Chooser(
            self._history, settings.strategy, settings.seed, self._feasible, plan.starting_genomes
        )

    def _recipe(self, genome: Genome) -> Recipe:
        return self._decoded(tuple(genome.items()))

    def _size(self, genome: Genome) -> float:
        return self._problem.size(self._recipe(genome), self._problem.settings.minimize or "")

    def _feasible(self, genome: Genome) -> bool:
        recipe, budget = self._recipe(genome), self._budget
        try:
            # By either estimate, or on a slow day no child could be as large as its parents.
            seconds = min(budget.epoch_seconds(recipe), budget.estimator.epoch_seconds(recipe))
        except LandraceError:
            return False
        quick = seconds <= self._plan.epoch_limit or genome in self._plan.starting_genomes
        return quick and self._problem.within_limits(recipe)

    @property
    def blocking(self) -> bool:
        return any(candidate.running_to for candidate in self.state.population.candidates)

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        if self.state.finalists:
            return None
        closed = self.state.evolution_closed
        task = (None if closed else self._ask_strategy(reserved)) or self._finish_a_leader()
        if not (task or closed or self.blocking):
            self.jobs.recorder.record(EvolutionClosed())
        return task

    def _ask_strategy(self, reserved: Callable[[], float]) -> Task | None:
        while chosen := self._choose(self._budget.left() - reserved()):
            if not isinstance(chosen, Proposal):
                return self._resume(self.state.trainings[chosen.id])
            if task := self._start(chosen):
                return task
        return None

    def _choose(self, available: float) -> Proposal | Candidate[str] | None:
        reserves = Reserves(self.state, self._budget, self._starting, available)
        return self._chooser.choose(lambda genes, done: reserves.admits(self._recipe(genes), done))

    def _start(self, proposal: Proposal) -> Task | None:
        """None if the candidate measures too slow to be worth training."""
        recipe, settings = self._recipe(proposal.genes), self._problem.settings
        latency = self._measure_latency(recipe) if settings.needs_latency else None
        task = self.jobs.start(
            next_candidate_name(self.state),
            Role.CANDIDATE,
            recipe,
            self._plan.rungs[0],
            genes=proposal.genes,
            parents=proposal.parents,
            latency_ms=latency,
        )
        if settings.needs_latency and (not latency or latency > (settings.max_latency or math.inf)):
            cause = f"{latency:.1f} ms" if latency else "it has no ONNX form to time"
            failure = Failure(FailureKind.TOO_SLOW, f"{cause}, so it was not trained")
            self.jobs.finish(task, TaskResult(failure=failure))
            return None
        return task

    def _resume(self, candidate: Training) -> Task:
        return self.jobs.resume(candidate, self._history.next_rung(candidate))

    def _finish_a_leader(self) -> Task | None:
        """Unless a job that is out may yet put another of its family ahead."""
        contested = {c.family for c in self.state.candidates if c.running_to and c.epochs}
        for leader in self.state.leaders.values():
            if not (leader.finished or leader.timed_out or leader.family in contested):
                return self._resume(leader)
        return None
