"""The phase that retrains the best candidates with new seeds."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import product

from landrace.planning import constants
from landrace.planning.problem import Problem
from landrace.recipes.families import family_named
from landrace.recipes.recipe import Recipe
from landrace.runs.events import EvolutionClosed, FinalistsChosen
from landrace.runs.records import Role
from landrace.runs.training import Training
from landrace.scheduling.budget import BudgetTracker
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.scheduling.screening import can_still_win
from landrace.scheduling.stop_rules import StopRules
from landrace.train.tasks import Task
from landrace.util.errors import LandraceError
from landrace.util.seeds import derive_seed

_Contest = tuple[list[Training], int]
"""A family's finalists, and the new seeds for each."""


def repeat_of(candidate: Training, number: int) -> tuple[str, Recipe]:
    """The name and recipe of a candidate's repeat, counted from one."""
    seed = derive_seed(candidate.recipe.seed, "repeat", number)
    return f"{candidate.id}-seed{number}", replace(candidate.recipe, seed=seed)


class FinalsPhase(Phase):
    """The best of many validation scores is partly luck, which new seeds average out."""

    def __init__(
        self, jobs: Jobs, problem: Problem, budget: BudgetTracker, rules: StopRules
    ) -> None:
        super().__init__(jobs)
        self._problem, self._budget, self._rules = problem, budget, rules

    def reserve(self) -> float:
        budget, plan = self._budget, self.state.plan
        if plan.probes or plan.has_trials:
            # The long fine-tunes come first, and repeats get only what those leave.
            return 0.0
        best = max(self.state.leaders.values(), key=lambda leader: leader.standing, default=None)
        recipe = (
            best.recipe if best else self._problem.recipe(plan.starting_genomes[0], plan.epochs)
        )
        repeat = budget.cost(recipe, plan.epochs)
        two_repeats = budget.makespan([repeat] * 2)
        if two_repeats >= constants.DEAREST_REPEATS_SHARE * budget.amount:
            return 0.0
        every_repeat = math.prod(constants.FINALS_STEPS[-1]) * len(plan.families) * two_repeats / 2
        usual = max(constants.FINALS_SHARE * budget.amount, budget.reserve_margin * two_repeats)
        return min(usual, every_repeat)

    @property
    def blocking(self) -> bool:
        repeats = self.state.with_role(Role.REPEAT)
        return not self.state.finalists or any(repeat.running_to for repeat in repeats)

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        state, record = self.state, self.jobs.recorder.record
        if state.champions_chosen or any(candidate.running_to for candidate in state.candidates):
            return None
        if not state.evolution_closed:
            record(EvolutionClosed(self._rules.stalled()))
        if not state.finalists:
            most = constants.LARGEST_FINALS_SHARE * self._budget.amount
            record(self._choose_finalists(min(self._budget.left() - reserved(), most)))
        assert state.finalists
        return self._next_repeat(state.finalists)

    def _cost(self, contests: Iterable[_Contest]) -> float:
        """Of training and testing the repeats that have not been trained yet."""
        costs = [
            self._budget.cost(candidate.recipe, candidate.recipe.epochs)
            + self._budget.test_cost(candidate.recipe)
            for finalists, seeds in contests
            for candidate, number in product(finalists, range(1, seeds + 1))
            if repeat_of(candidate, number)[0] not in self.state.trainings
        ]
        return self._budget.makespan(costs)

    def _choose_finalists(self, room: float) -> FinalistsChosen:
        """As many finalists and seeds as fit in `room`, with the best family served first."""
        if not (ranked := [c for c in self.state.ranked() if not c.members]):
            failures = [t.failure for t in self.state.trainings.values() if t.failure]
            cause = (
                f"The last failure: {failures[-1]}" if failures else "Give it a larger --budget."
            )
            raise LandraceError(f"No candidate has a score. {cause}")
        best = {
            family: self.state.ranked(family) for family in dict.fromkeys(c.family for c in ranked)
        }
        contests: dict[str, _Contest] = {family: (own[:1], 0) for family, own in best.items()}

        def offer(family: str, count: int, seeds: int) -> None:
            contest = [candidate for candidate in best[family][:count] if candidate.finished], seeds
            # These champions are chosen on their validation answers, and not over seeds.
            by_answers = family_named(family).screened or self.state.plan.has_trials
            repeatable = contest[0] and not by_answers
            hopeless = self.state.plan.is_short and not can_still_win(family, self.state)
            if (
                repeatable
                and not hopeless
                and self._cost((contests | {family: contest}).values()) <= room
            ):
                contests[family] = contest

        for step, family in product(constants.FINALS_STEPS, best):
            offer(family, *step)
        for family in [family for family, (_, seeds) in contests.items() if not seeds]:
            # Too little for a contest still buys the spread over seeds.
            offer(family, 1, 1)
        return FinalistsChosen(
            {family: [c.id for c in finalists] for family, (finalists, _) in contests.items()},
            {family: seeds for family, (_, seeds) in contests.items()},
        )

    def _next_repeat(self, chosen: FinalistsChosen) -> Task | None:
        for family, names in chosen.finalists.items():
            for number, finalist in product(range(1, chosen.seeds[family] + 1), names):
                candidate = self.state.trainings[finalist]
                name, recipe = repeat_of(candidate, number)
                # Workers may have been lost since the finalists were chosen.
                in_time = self._budget.cost(candidate.recipe, recipe.epochs) <= self._budget.left()
                if name not in self.state.trainings and in_time:
                    return self.jobs.start(
                        name, Role.REPEAT, recipe, recipe.epochs, parents=(finalist,)
                    )
        return None
