"""Put a model's files into the folder that the user named, and lose nothing of theirs."""

import itertools
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from landrace.config import load_recipe
from landrace.deploy.folder import (
    CARD,
    INFO,
    ONNX,
    ONNX_INT8,
    RECIPE,
    SEEN,
    TIMM_CONFIG,
    TIMM_WEIGHTS,
    checksum,
)
from landrace.runs.state import RunState
from landrace.util.errors import InputError
from landrace.util.store import Store


def _json_in(target: Store, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads(target.read(name)))
    except (FileNotFoundError, ValueError, TypeError, RecursionError):
        return {}


def _is_export_of(state: RunState, target: Store) -> bool:
    """Either of two files names the run, so that a damaged one can be exported again."""
    named = {str(run) for name in (INFO, SEEN) if (run := _json_in(target, name).get("run"))}
    if named:
        return state.head.id in named
    # Format 1 names its run only once. Its recipe then has to be one of this run's.
    if not (target.exists(SEEN) and target.exists(RECIPE)):
        return False
    with suppress(InputError), target.local(RECIPE) as file:
        return load_recipe(file) in (t.replayable_recipe for t in state.trainings.values())
    return False


def check_target(state: RunState | None, target: Store) -> None:
    """Only an earlier export from the same run may be written over, as it can be made again."""
    if target.folder and target.folder.is_file():
        raise InputError(f"{target} is a file. Choose a folder.")
    if target.contents() - {"run"} and not (state and _is_export_of(state, target)):
        raise InputError(f"{target} already holds other files. Choose a new folder, or remove it.")


def install(folder: Path, target: Store) -> list[str]:
    """Copy a finished export over an earlier one. Returns a note for each file that it kept."""
    earlier, notes = _json_in(target, INFO), []
    exported = earlier.get("checksums") if isinstance(earlier.get("checksums"), dict) else {}
    # People edit the first two, and may make the others themselves.
    for name in filter(target.exists, (CARD, RECIPE, ONNX, ONNX_INT8, TIMM_CONFIG, TIMM_WEIGHTS)):
        content, new = target.read(name), folder / name
        # Format 1 has no checksums, and only lists its ONNX files.
        listed = not exported and isinstance(earlier.get("onnx"), dict) and name in earlier["onnx"]
        if listed or checksum(content) == (exported or {}).get(name):
            if not new.exists():
                target.delete(name)
        elif new.exists() and new.read_bytes() != content:
            backups = (f"{name}.{number}.bak" for number in itertools.count(1))
            backup = next(itertools.filterfalse(target.exists, backups))
            target.write(backup, content)
            notes.append(f"{name} may have been edited, so it is kept as {backup}.")
    # model.json goes first: it is what lets an interrupted export be run again.
    for file in sorted(folder.iterdir(), key=lambda file: file.name != INFO):
        target.upload(file, file.name)
    return notes
