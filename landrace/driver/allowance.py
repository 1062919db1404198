"""Which jobs the study may start, once the budget's reserves are set aside."""

from collections.abc import Collection, Mapping
from statistics import median

from landrace.core.recipe import Recipe
from landrace.core.state import Training
from landrace.driver.plan import Plan
from landrace.driver.purse import EpochPurse, span

FINALS_SHARE = 0.12
_MOST_REPEATS_OF_A_FAMILY = 12


class Allowance:
    """The reserves at one moment: to finish each family's leader, for repeats, and for breadth."""

    def __init__(
        self,
        purse: EpochPurse,
        plan: Plan,
        known: list[Recipe],
        leaders: Mapping[str, Training],
        families_out: Collection[str],
        candidates: int,
        left: float,
    ) -> None:
        self.purse, self.plan, self.known, self.left = purse, plan, known, left
        self._leading = {leader.recipe for leader in leaders.values()}
        self._started = {*leaders, *families_out}
        self._to_finish = {f: self._finishing_price(f, leaders.get(f)) for f in plan.families}

        first_rung = median(purse.price(recipe, plan.rungs[0]) for recipe in known)
        best = max(leaders.values(), key=lambda leader: leader.standing, default=None)
        repeat = purse.price(best.recipe if best else known[0], plan.epochs)
        two_repeats = span([repeat] * 2, purse.lanes)
        self._finals = 0.0
        if two_repeats < 0.2 * purse.amount:
            all_repeats = _MOST_REPEATS_OF_A_FAMILY * len(plan.families) * two_repeats / 2
            least = purse.margin * two_repeats
            self._finals = min(max(FINALS_SHARE * purse.amount, least), all_repeats)
        unseen = max(0, purse.least_candidates - candidates)
        self._breadth = min(unseen * first_rung / purse.lanes, 0.5 * purse.amount)

    def _finishing_price(self, family: str, leader: Training | None) -> float:
        if leader:
            done = max(leader.epochs, leader.running_to or 0)
            return self.purse.price(leader.recipe, self.plan.epochs - done)
        return min(self.purse.price(r, self.plan.epochs) for r in self.known if r.family == family)

    def _spare(self, but_for: str | None = None) -> float:
        prices = [price for family, price in self._to_finish.items() if family != but_for]
        return self.left - self._finals - span(prices, self.purse.lanes)

    def admits(self, recipe: Recipe, epochs_done: int) -> bool:
        price, epochs, family = self.purse.price, self.plan.epochs, recipe.family
        if family not in self._started:
            # A family's first candidate is what its reserve is for.
            return price(recipe, epochs) <= max(self._to_finish[family], self._spare(family))
        rung = next(rung for rung in self.plan.rungs if rung > epochs_done)
        if not epochs_done:
            # Past the least breadth, a candidate must leave time to be finished, in case it leads.
            return price(recipe, rung if self._breadth else epochs) <= self._spare()
        if recipe in self._leading:
            # This too is what the reserve is for.
            return True
        if self._breadth:
            # All pay the same here, or cheap candidates would jump the queue.
            dearest = max(price(other, rung - epochs_done) for other in [recipe, *self.known])
            return dearest + self._breadth <= self._spare()
        return price(recipe, rung - epochs_done) <= self._spare(family if rung == epochs else None)
