"""Export a candidate as a model folder, checked before anything is put in place."""

import tempfile
from pathlib import Path
from typing import Any

import msgspec

from landrace.deploy.target import check_target, install
from landrace.deploy.write import write_recipe
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.util.errors import InputError, suggest
from landrace.util.store import Store


def choose_export(
    state: RunState, family: str | None, candidate: str | None, single: bool
) -> Training:
    """What the user asked for, which by default is the winner."""
    if sum(map(bool, (family, candidate, single))) > 1:
        raise InputError("Give only one of --family, --candidate and --single.")
    if candidate:
        return state.find(candidate)
    if state.head.command == "train" and state.candidates:
        return state.candidates[0]
    if not state.winner:
        best = next(iter(state.ranked(family)), None)
        hint = f", or export the best so far with --candidate {best.id}" if best else ""
        raise InputError(
            f"{state.store} has no champion yet. Finish the search with --finish{hint}."
        )
    if family and family not in state.champions:
        raise InputError(
            f"{state.store} has no {family} champion. {suggest(family, state.champions)}"
        )
    return state.champions[family] if family else (single and state.best_single) or state.winner


def export(
    state: RunState,
    training: Training,
    target: Store,
    int8: bool = False,
    recipe_only: bool = False,
) -> dict[str, Any]:
    """Returns the content of `model.json`."""
    check_target(None if recipe_only else state, target)
    if training.val_score is None and not recipe_only:
        raise InputError(
            f"{training.id} has no weights: {training.failure or 'it has not run yet'}."
        )
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if recipe_only:
            write_recipe(training, folder)
            return {"candidate": training.id, "notes": install(folder, target)}
        from landrace.deploy.complete import write_model_folder

        info = write_model_folder(state, training, folder, int8)
        info.notes += install(folder, target)
    return dict(msgspec.to_builtins(info))
