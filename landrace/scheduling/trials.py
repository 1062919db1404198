"""Which kinds of network the next trial may be bred from."""

import math
from itertools import product
from typing import NamedTuple, Self

from landrace.planning import constants
from landrace.recipes.recipe import Recipe
from landrace.runs.state import RunState
from landrace.scheduling.budget import BudgetTracker


class Kind(NamedTuple):
    """A family's networks either train on its shared frozen stages, or run all their layers."""

    family: str
    shares_stages: bool

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        return cls(recipe.network.competes_as, bool(recipe.views))


def trial_seconds(state: RunState, budget: BudgetTracker) -> dict[str, float]:
    """For each family, the time of its trials' epochs, with those that are out."""
    seconds = dict.fromkeys(state.plan.evolved_families, 0.0)
    for trial in (c for c in state.candidates if c.is_trial and not c.is_too_slow):
        seconds[trial.family] += trial.recipe.epochs * budget.epoch_seconds(trial.recipe)
    return seconds


def _families_in_turn(state: RunState, budget: BudgetTracker) -> list[str]:
    """Each gets a long training, so each has an equal time for trials once its starts are back."""
    plan, out = state.plan, (c for c in state.candidates if c.running_to)
    starting = {candidate.family for candidate in out if candidate.genes in plan.starting_genomes}
    seconds = trial_seconds(state, budget)
    ready = [family for family in seconds if family not in starting] or list(seconds)
    most = min(seconds[family] for family in ready) + plan.epochs * plan.epoch_limit
    return [family for family in ready if seconds[family] <= most]


def kinds_due(state: RunState, budget: BudgetTracker) -> set[Kind]:
    """Of the families whose turn it is, the kinds that are not far behind the other."""
    losses: dict[Kind, float] = {}
    for trial in (candidate for candidate in state.ranked() if candidate.is_trial):
        losses.setdefault(Kind.of(trial.recipe), trial.history[-1].val_loss)
    return {
        Kind(family, shares)
        for family, shares in product(_families_in_turn(state, budget), (False, True))
        if losses.get(Kind(family, shares), 0)
        <= constants.FAR_BEHIND * losses.get(Kind(family, not shares), math.inf)
    }
