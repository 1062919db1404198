"""Resume a run on what it was decided with, and refuse if the user's own inputs have changed."""

from typing import Any

from landrace.config import SearchSettings
from landrace.recipes.recipe import Recipe
from landrace.runs.state import RunState
from landrace.util.errors import InputError, some
from landrace.util.yamlfile import flatten


def _refuse_differences(state: RunState, then: dict[str, Any], now: dict[str, Any]) -> None:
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
    _refuse_differences(state, then, now)
    return asked.model_copy(update={name: getattr(stored, name) for name in stored.identity()})


def check_same_recipes(state: RunState, recipes: dict[str, Recipe], folds: int) -> None:
    then, now = (
        flatten({"folds": count, "recipes": {name: r.to_dict() for name, r in named.items()}})
        for named, count in ((state.head.recipes, state.head.folds), (recipes, folds))
    )
    _refuse_differences(state, then, now)
