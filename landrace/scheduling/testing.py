"""The phases that open the test set. They come last, so that nothing is chosen by it."""

from collections.abc import Callable

from landrace.scheduling.budget import BudgetTracker
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.train.tasks import Task
from landrace.util.errors import LandraceError


class ChampionTests(Phase):
    """Tests a search's champions and references, and then the champions' repeats."""

    def __init__(self, jobs: Jobs, budget: BudgetTracker) -> None:
        super().__init__(jobs)
        self._budget = budget

    def reserve(self) -> float:
        reported = [*self.state.leaders.values(), *self.state.references]
        return self._budget.closing_cost([training.recipe for training in reported])

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        champions = list(self.state.champions.values())
        repeats = (seed for champion in champions for seed in champion.seeds[1:])
        reported = champions + self.state.references
        return self.jobs.test(reported, picture_mistakes=True) or self.jobs.test(repeats)


class CandidateTests(Phase):
    """Tests every recipe of a `train` or `compare` as soon as it is trained."""

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        candidates = self.state.candidates
        if all(candidate.failure for candidate in candidates):
            raise LandraceError(f"{candidates[0].id} failed: {candidates[0].failure}")
        return self.jobs.test(candidates, picture_mistakes=self.state.head.command == "train")
