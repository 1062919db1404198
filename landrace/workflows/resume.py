"""Resume a run on what it was decided with, and refuse if the user's own inputs have changed."""

from typing import Any

from landrace.config import SearchSettings
from landrace.recipes.recipe import Recipe
from landrace.runs.base_state import BaseState
from landrace.runs.state import RunState
from landrace.util.errors import InputError, some
from landrace.util.units import Budget
from landrace.util.yamlfile import flatten

DEFAULT_BUDGET = Budget(30 * 60, "seconds")


def resumed_budget(state: BaseState, asked: Budget | None) -> tuple[Budget, bool]:
    """The budget from here on, and whether it extends the run."""
    earlier = state.budget or DEFAULT_BUDGET
    if asked and earlier.unit != asked.unit:
        raise InputError(f"{state.store} has a budget of {earlier}, so give the new one in kind.")
    budget = asked or earlier
    return budget, budget.amount > max(earlier.amount, earlier.used(state.spent))


def refuse_differences(state: BaseState, then: dict[str, Any], now: dict[str, Any]) -> None:
    differences = [
        f"{key} was {then.get(key, 'not set')} and is now {now.get(key, 'not set')}"
        for key in sorted(then.keys() | now.keys())
        if then.get(key) != now.get(key)
    ]
    if differences:
        raise InputError(
            f"{state.store} was started with other settings: {some(differences, 8)}. "
            "Repeat those to resume it, or choose another --out."
        )


def stored_settings(state: RunState, asked: SearchSettings) -> SearchSettings:
    """A search's own settings, with the budget and resources that are asked for now.

    Only settings that the user gave, then or now, must agree. So a release may add a setting or
    change a default, and the run keeps the value that it had.
    """
    stored = SearchSettings.model_validate(state.head.settings)
    given = {*state.head.given, *asked.given()}
    then, now = (
        {k: v for k, v in flatten(s.identity()).items() if k in given} for s in (stored, asked)
    )
    refuse_differences(state, then, now)
    return asked.model_copy(update={name: getattr(stored, name) for name in stored.identity()})


def check_same_recipes(state: RunState, recipes: dict[str, Recipe], folds: int) -> None:
    then, now = (
        flatten({"folds": count, "recipes": {name: r.to_dict() for name, r in named.items()}})
        for named, count in ((state.head.recipes, state.head.folds), (recipes, folds))
    )
    refuse_differences(state, then, now)
