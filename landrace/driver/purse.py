"""What is left of a budget, and what a training would take from it."""

import math
from collections import defaultdict, deque
from statistics import median

from landrace.core.budget import Budget
from landrace.core.recipe import Recipe
from landrace.core.state import Training
from landrace.driver.plan import Planner
from landrace.driver.session import Session


class EpochPurse:
    """Counts all trainings' epochs. It reads no clock, so the search is repeatable."""

    lanes = 1
    """How many workers spend the budget side by side."""
    margin = 1.0
    """What a reserve must be over its price, because the jobs before it may run late."""
    least_candidates = 18
    """How many the search starts before it spends freely on finishing them."""

    def __init__(self, session: Session, budget: Budget, planner: Planner) -> None:
        self.session, self.amount, self.planner = session, budget.amount, planner

    def left(self) -> float:
        return self.amount - self.session.state.spent_epochs

    def price(self, recipe: Recipe, epochs: int) -> float:
        return epochs

    def epoch_seconds(self, recipe: Recipe) -> float:
        return self.planner.epoch_seconds(recipe)

    def closing(self, recipes: list[Recipe]) -> float:
        return 0.0

    def learn(self, training: Training) -> None:
        return None

    def seconds_left(self) -> float:
        return math.inf


class TimePurse(EpochPurse):
    """Counts seconds on the wall, and corrects the plan's estimates as jobs come back."""

    margin = 1.15

    def __init__(self, session: Session, budget: Budget, planner: Planner) -> None:
        super().__init__(session, budget, planner)
        self.lanes = planner.workers
        # Under half an hour of work, that many would leave no time to finish any offspring.
        shortness = min(1.0, self.amount * self.lanes / 1800)
        self.least_candidates = round(self.least_candidates * shortness**0.5)
        self._ratios: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=7))
        self._measured: dict[Recipe, float] = {}
        for training in session.state.trainings.values():
            self.learn(training)

    def left(self) -> float:
        return self.amount - self.session.spent_seconds

    seconds_left = left

    def learn(self, training: Training) -> None:
        if training.history:
            # A job's first epoch also pays for warming up, so take the quickest recent one.
            seconds = min(epoch["seconds"] for epoch in training.history[-2:])
            self._measured[training.recipe] = seconds
            for key in (training.family, ""):
                self._ratios[key].append(seconds / self.planner.epoch_seconds(training.recipe))

    def epoch_seconds(self, recipe: Recipe) -> float:
        ratio = median(self._ratios[recipe.family] or self._ratios[""] or [1.0])
        return self._measured.get(recipe) or ratio * self.planner.epoch_seconds(recipe)

    def price(self, recipe: Recipe, epochs: int) -> float:
        setup = self.planner.speed.setup_seconds(recipe, self.planner.problem.classes)
        return 1.05 * epochs * self.epoch_seconds(recipe) + 2 * setup if epochs else 0.0

    def closing(self, recipes: list[Recipe]) -> float:
        return self.planner.closing_seconds(recipes)


def span(prices: list[float], lanes: int) -> float:
    """How long some trainings take on `lanes` workers, the longest first."""
    ends = [0.0] * max(1, min(lanes, len(prices)))
    for price in sorted(prices, reverse=True):
        ends[ends.index(min(ends))] += price
    return max(ends)
