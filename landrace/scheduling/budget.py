"""What is left of a budget, and what a training would take from it."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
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

    reserve_margin = 1.0
    least_candidates = constants.LEAST_CANDIDATES

    def __init__(self, recorder: Recorder, budget: Budget, estimator: Estimator) -> None:
        self.recorder, self._budget, self.estimator = recorder, budget, estimator

    @property
    def amount(self) -> float:
        """In epochs, or in seconds."""
        return self._budget.amount / self._budget.pace(self.recorder.clock.most_gpus)

    @property
    def workers(self) -> int:
        """How many spend the budget side by side. An epoch costs the same on any number."""
        return 1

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

    def test_cost(self, recipe: Recipe) -> float:
        return 0.0

    def epoch_seconds(self, recipe: Recipe) -> float:
        return self.estimator.epoch_seconds(recipe)

    def features_cost(self, recipe: Recipe) -> float:
        """Of the pass that stores its frozen layers' outputs."""
        return 0.0

    def teacher_cost(self, recipe: Recipe) -> float:
        """Of its teacher's pass over the training images."""
        return 0.0

    def spent_on(self, trainings: Iterable[Training]) -> float:
        """What these have taken of the budget, with the jobs that are out."""
        return sum(training.running_to or training.epochs for training in trainings)

    def due_to_evolution(self, share: float) -> float:
        """What it has not yet spent of this share of the budget."""
        evolved = (candidate for candidate in self.recorder.state.candidates if candidate.evolved)
        return max(0.0, share * self.amount - self.spent_on(evolved))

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
        shortness = min(1.0, self.amount * self.workers / constants.FULL_BREADTH_SECONDS)
        self.least_candidates = round(self.least_candidates * shortness**0.5)
        self._slowness: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_RECENT_JOBS))
        """Measured over estimated seconds, for each family and under "" for all."""
        self._measured: dict[Recipe, float] = {}
        for training in recorder.state.trainings.values():
            self.observe(training)

    @property
    def workers(self) -> int:
        return self.recorder.clock.workers or self.recorder.state.start.workers

    def left(self) -> float:
        return self.recorder.clock.seconds_left(self._budget)

    seconds_left = left

    def cost(self, recipe: Recipe, epochs: int) -> float:
        if not epochs:
            return 0.0
        training = constants.ESTIMATE_MARGIN * epochs * self.epoch_seconds(recipe)
        return training + 2 * self.estimator.setup_seconds(recipe)

    def closing_cost(self, recipes: list[Recipe]) -> float:
        tests = self.makespan([self.test_cost(recipe) for recipe in recipes])
        return tests + self.estimator.ending_seconds(recipes)

    def test_cost(self, recipe: Recipe) -> float:
        return self._slowness_of(recipe) * self.estimator.test_seconds(recipe)

    def features_cost(self, recipe: Recipe) -> float:
        return self._slowness_of(recipe) * self.estimator.features_seconds(recipe)

    def teacher_cost(self, recipe: Recipe) -> float:
        return self._slowness_of(recipe) * self.estimator.teacher_seconds(recipe)

    def spent_on(self, trainings: Iterable[Training]) -> float:
        out = ((t, (t.running_to or t.epochs) - t.epochs) for t in trainings)
        return sum(t.seconds + self.cost(t.recipe, epochs) for t, epochs in out) / self.workers

    def _slowness_of(self, recipe: Recipe) -> float:
        return median(self._slowness[_speed_key(recipe)] or self._slowness[""] or [1.0])

    def epoch_seconds(self, recipe: Recipe) -> float:
        return self._measured.get(recipe) or self._slowness_of(
            recipe
        ) * self.estimator.epoch_seconds(recipe)

    def observe(self, training: Training) -> None:
        recipe = training.recipe
        if not training.history or recipe.members:
            return
        if recipe.network.is_probe:
            if seconds := training.history[-1].forward_seconds:
                self._slowness[_speed_key(recipe)].append(
                    seconds / self.estimator.forward_seconds(recipe)
                )
            return
        # A job's first epoch also pays for warming up, so take the quickest recent one.
        seconds = self._measured[recipe] = min(epoch.seconds for epoch in training.history[-2:])
        for key in (_speed_key(recipe), ""):
            self._slowness[key].append(seconds / self.estimator.epoch_seconds(recipe))


def _speed_key(recipe: Recipe) -> str:
    """Recipes with the same key run slower or faster than estimated by about the same factor."""
    if recipe.family.screened:
        return recipe.network.weights
    return recipe.network.competes_as + " on views" * bool(recipe.views)
