"""What is left of a budget, and what a training would take from it."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from statistics import median

from landrace.planning import constants
from landrace.planning.estimates import Estimator
from landrace.recipes.recipe import Recipe
from landrace.runs.recorder import Recorder
from landrace.runs.training import Training
from landrace.util.units import Budget

_RECENT_JOBS = 7


class BudgetTracker:
    """For a budget in epochs. It reads no clock, so that the search is repeatable."""

    workers = 1
    """How many spend the budget side by side. An epoch costs the same on any number."""
    reserve_margin = 1.0
    least_candidates = constants.LEAST_CANDIDATES

    def __init__(self, recorder: Recorder, budget: Budget, estimator: Estimator) -> None:
        self.recorder, self.amount, self.estimator = recorder, budget.amount, estimator

    def left(self) -> float:
        return self.amount - self.recorder.state.spent_epochs

    def seconds_left(self) -> float:
        return math.inf

    def cost(self, recipe: Recipe, epochs: int) -> float:
        """Of training a recipe for some epochs, in the budget's unit."""
        return epochs

    def closing_cost(self, recipes: list[Recipe]) -> float:
        """Of testing these and ending the run."""
        return 0.0

    def epoch_seconds(self, recipe: Recipe) -> float:
        return self.estimator.epoch_seconds(recipe)

    def observe(self, training: Training) -> None:
        """Learn from a job that has come back."""

    def makespan(self, costs: Sequence[float]) -> float:
        """What some trainings cost when the workers share them out, the longest first."""
        ends = [0.0] * max(1, min(self.workers, len(costs)))
        for cost in sorted(costs, reverse=True):
            ends[ends.index(min(ends))] += cost
        return max(ends)


class TimeTracker(BudgetTracker):
    """For a budget in seconds. It corrects the plan's estimates as jobs come back."""

    reserve_margin = constants.RESERVE_MARGIN

    def __init__(self, recorder: Recorder, budget: Budget, estimator: Estimator) -> None:
        super().__init__(recorder, budget, estimator)
        self.workers = recorder.state.start.workers
        shortness = min(1.0, self.amount * self.workers / constants.FULL_BREADTH_SECONDS)
        self.least_candidates = round(self.least_candidates * shortness**0.5)
        self._slowness: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_RECENT_JOBS))
        """Measured over estimated seconds, for each family and under "" for all."""
        self._measured: dict[Recipe, float] = {}
        for training in recorder.state.trainings.values():
            self.observe(training)

    def left(self) -> float:
        return self.amount - self.recorder.clock.spent_seconds()

    seconds_left = left

    def cost(self, recipe: Recipe, epochs: int) -> float:
        if not epochs:
            return 0.0
        training = constants.ESTIMATE_MARGIN * epochs * self.epoch_seconds(recipe)
        return training + 2 * self.estimator.setup_seconds(recipe)

    def closing_cost(self, recipes: list[Recipe]) -> float:
        return self.estimator.closing_seconds(recipes)

    def epoch_seconds(self, recipe: Recipe) -> float:
        slowness = self._slowness[recipe.network.competes_as] or self._slowness[""] or [1.0]
        return self._measured.get(recipe) or median(slowness) * self.estimator.epoch_seconds(recipe)

    def observe(self, training: Training) -> None:
        if training.history:
            # A job's first epoch also pays for warming up, so take the quickest recent one.
            seconds = min(epoch.seconds for epoch in training.history[-2:])
            self._measured[training.recipe] = seconds
            for key in (training.family, ""):
                self._slowness[key].append(seconds / self.estimator.epoch_seconds(training.recipe))
