"""The tuning of a user's own training, as plain values and in sentences."""

from collections.abc import Iterator
from typing import Any

from landrace.recipes.genes import Genome
from landrace.reports.spending import standing_of, stop_lines
from landrace.runs.tuning import FAMILY, TunedCandidate, TuningState
from landrace.tracking.location import read_index
from landrace.util.text import count


def score_words(score: float | None) -> str:
    """A user's score may be of any size."""
    return "-" if score is None else f"{score:.4g}"


def genes_words(genes: Genome) -> str:
    return ", ".join(f"{name}={value}" for name, value in genes.items())


def tuning_verdict(state: TuningState) -> list[str]:
    tried = count(len(state.candidates), "candidate")
    if not (best := state.leader):
        return [f"This run has started {tried}.", "None has a score yet."]
    return [
        f"The best of {tried}{'' if state.winner else ' so far'} is {best.id}, with "
        f"{genes_words(best.genes)}.",
        f"It reported {score_words(best.score)} after {count(best.epochs, 'epoch')}.",
    ]


def tuning_caveats(state: TuningState) -> Iterator[str]:
    if winner := state.winner:
        yield "That score chose it, and so flatters it. Test it on data that it has not met."
        yield from stop_lines(state)
        if not winner.finished:
            yield f"The budget took no candidate to all {winner.full_epochs} epochs."
    if state.code_changes:
        yield "The code was changed during the run, so its scores may not be comparable."


def _row(state: TuningState, candidate: TunedCandidate, running: bool) -> dict[str, Any]:
    return {
        "id": candidate.id,
        "family": FAMILY,
        "parents": list(candidate.parents),
        "state": state.state_of(candidate, running),
        "epochs": candidate.epochs,
        "val_score": candidate.val_score,
        "extras": candidate.reports[-1].extras if candidate.reports else {},
        "parameters": None,
        "macs": None,
        "train_seconds": candidate.seconds,
        "failure": candidate.failure and str(candidate.failure),
        "traceback": candidate.traceback or None,
        "genes": dict(candidate.genes),
    }


def tuning_status(state: TuningState) -> dict[str, Any]:
    standing, winner = standing_of(state, index := read_index(state)), state.winner
    running, ids = standing["state"] == "running", index.get("runs", {})
    champions = {}
    if winner:
        scores = {"epochs": winner.epochs, "val_score": winner.val_score, "test": None}
        champions[FAMILY] = {"candidate": winner.id, **scores}
    return standing | {
        "winner": winner.id if winner else None,
        "candidates": [
            _row(state, c, running) | {"mlflow_run_id": ids.get(c.id)} for c in state.candidates
        ],
        "champions": champions,
    }
