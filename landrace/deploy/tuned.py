"""Export a candidate of a user's own training: its genes, and the folder that it left."""

import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import yaml

from landrace.runs.tuning import TunedCandidate, TuningState
from landrace.util.errors import InputError
from landrace.util.store import Store

GENES, FILES = "genes.yaml", "files"


def _chosen(state: TuningState, name: str | None) -> TunedCandidate:
    if candidate := state.find(name) if name else state.winner:
        return candidate
    hint = f", or export the best so far with --candidate {state.leader.id}" if state.leader else ""
    raise InputError(f"{state.store} has no winner yet. Finish the run with --finish{hint}.")


def _unpack(state: TuningState, candidate: TunedCandidate, folder: Path) -> None:
    try:
        with state.store.local(candidate.folder_name) as file, zipfile.ZipFile(file) as archive:
            archive.extractall(folder)
    except (FileNotFoundError, zipfile.BadZipFile):
        why = candidate.failure or "its folder was freed or lost, or it has not run yet"
        raise InputError(
            f"{candidate.id} has no files: {why}. --recipe-only exports its genes alone."
        ) from None


def export_tuned(
    state: TuningState, target: Store, name: str | None, genes_only: bool
) -> dict[str, Any]:
    """Only into a new or empty folder, since nothing tells the user's later edits from ours."""
    candidate = _chosen(state, name)
    if (target.folder and target.folder.is_file()) or target.contents():
        raise InputError(f"{target} already holds other files. Choose a new folder, or remove it.")
    genes = json.loads(json.dumps(candidate.genes))
    with tempfile.TemporaryDirectory() as scratch:
        if not genes_only:
            _unpack(state, candidate, Path(scratch, FILES))
        files = sorted(path for path in Path(scratch).rglob("*") if path.is_file())
        for path in files:
            target.upload(path, path.relative_to(scratch).as_posix())
    if target.folder and not genes_only:
        (target.folder / FILES).mkdir(parents=True, exist_ok=True)
    target.write(GENES, yaml.safe_dump(genes, sort_keys=False, allow_unicode=True).encode())
    return {
        "candidate": candidate.id,
        "genes": genes,
        "epochs": candidate.epochs,
        "val_score": candidate.val_score,
        "files": [path.relative_to(scratch).as_posix() for path in files],
    }
