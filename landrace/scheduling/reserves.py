"""Which jobs evolution may start, once it has set aside what it still has to do."""

from statistics import median

from landrace.planning import constants
from landrace.recipes.recipe import Recipe
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.scheduling.budget import BudgetTracker


class Reserves:
    """At one moment: enough to finish each family's leader, and to start enough candidates."""

    def __init__(
        self, state: RunState, budget: BudgetTracker, starting: list[Recipe], available: float
    ) -> None:
        """`available` is what is left of the budget, less what later phases need."""
        self._budget, self._starting, self._available = budget, starting, available
        self._plan, candidates = state.plan, state.population.candidates
        self._leading = {leader.recipe for leader in state.leaders.values()}
        self._timed_out = {c.recipe for c in state.candidates if c.timed_out}
        self._begun = {*state.leaders, *(c.family for c in state.candidates if c.running_to)}
        self._to_finish = {
            f: self._cost_to_finish(f, state.leaders.get(f)) for f in self._plan.evolved_families
        }
        first_rung = median(budget.cost(recipe, self._plan.rungs[0]) for recipe in starting)
        least = round(budget.least_candidates * self._plan.evolution_share**0.5)
        to_start = max(0, least - len(candidates))
        most = constants.LARGEST_BREADTH_SHARE * budget.amount
        self._for_breadth = min(to_start * first_rung / budget.workers, most)

    def _cost_to_finish(self, family: str, leader: Training | None) -> float:
        cost, epochs = self._budget.cost, self._plan.epochs
        if leader:
            done = max(leader.epochs, leader.running_to or 0)
            return cost(leader.recipe, epochs - done) if leader.evolved else 0.0
        return min(cost(r, epochs) for r in self._starting if r.network.competes_as == family)

    def _spare(self, but_for: str | None = None) -> float:
        """What is left after finishing the leaders, or all of them but one family's."""
        costs = [cost for family, cost in self._to_finish.items() if family != but_for]
        return self._available - self._budget.makespan(costs)

    def admits(self, recipe: Recipe, epochs_done: int) -> bool:
        """Whether a candidate may be trained to its next rung."""
        if recipe in self._timed_out:
            return False
        if recipe.network.competes_as not in self._begun:
            return self._admits_a_familys_first(recipe)
        if not epochs_done:
            return self._admits_new(recipe)
        return recipe in self._leading or self._admits_challenger(recipe, epochs_done)

    def _admits_a_familys_first(self, recipe: Recipe) -> bool:
        family = recipe.network.competes_as
        room = max(self._to_finish[family], self._spare(but_for=family))
        return self._budget.cost(recipe, self._plan.epochs) <= room

    def _admits_new(self, recipe: Recipe) -> bool:
        """Once there are enough candidates, a new one must leave time to be finished too."""
        epochs = self._plan.rungs[0] if self._for_breadth else self._plan.epochs
        return self._budget.cost(recipe, epochs) <= self._spare()

    def _admits_challenger(self, recipe: Recipe, epochs_done: int) -> bool:
        rung = next(rung for rung in self._plan.rungs if rung > epochs_done)
        if self._for_breadth:
            # All pay the same here, or cheap candidates would jump the queue.
            cost = max(self._budget.cost(r, rung - epochs_done) for r in [recipe, *self._starting])
            return cost + self._for_breadth <= self._spare()
        # One that finishes takes the place of its family's leader, and so of its reserve.
        replaced = recipe.network.competes_as if rung == self._plan.epochs else None
        return self._budget.cost(recipe, rung - epochs_done) <= self._spare(but_for=replaced)
