"""The phases that open the test set. They come last, so that nothing is chosen by it."""

from collections.abc import Callable
from dataclasses import replace

from landrace.scheduling.budget import BudgetTracker
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.scheduling.screening import likely_members
from landrace.train.tasks import Task
from landrace.util.errors import LandraceError


class ChampionTests(Phase):
    """Tests a search's champions and references, and then the champions' repeats."""

    def __init__(self, jobs: Jobs, budget: BudgetTracker) -> None:
        super().__init__(jobs)
        self._budget = budget

    def reserve(self) -> float:
        leaders = dict(self.state.leaders)
        if self.state.plan.has_trials:
            leaders |= {training.family: training for training in reversed(self.state.fine_tunes)}
        reported = [*leaders.values(), *self.state.references]
        recipes = [training.recipe for training in reported if not training.members]
        if self.state.plan.probes:
            # The winner may well be an ensemble of both fine-tunes.
            models = likely_members(self.state)
            recipes = [recipe for recipe in recipes if not recipe.family.screened] + models
        return self._budget.closing_cost(recipes + self.state.earlier_networks)

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        champions = list(self.state.champions.values())
        repeats = (seed for champion in champions for seed in champion.seeds[1:])
        # The largest first, so that the workers end together.
        reported = sorted(champions + self.state.references, key=lambda training: -training.macs)
        pictured = self.state.winner
        task = self.jobs.test(reported) or self.jobs.test(repeats)
        return task and replace(
            task, picture_mistakes=bool(pictured and task.training == pictured.id)
        )


class CandidateTests(Phase):
    """Tests every recipe of a `train` or `compare` as soon as it is trained."""

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        candidates = self.state.candidates
        if candidates and all(candidate.failure for candidate in candidates):
            raise LandraceError(f"{candidates[0].id} failed: {candidates[0].failure}")
        return self.jobs.test(candidates, picture_mistakes=self.state.head.command == "train")
