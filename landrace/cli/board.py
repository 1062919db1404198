"""The leaderboard and the champions, as tables."""

from collections.abc import Mapping
from typing import Any

from rich.table import Table

from landrace.cli.output import console, say, table
from landrace.reports.spending import budget_line
from landrace.reports.status import result_of
from landrace.reports.words import caveats, verdict
from landrace.runs.base_state import BaseState
from landrace.runs.records import SCORES
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.util.text import count
from landrace.util.units import Spent, compact


def print_standing(state: BaseState, status: Mapping[str, Any]) -> None:
    spent = budget_line(state, Spent(status["spent_seconds"], 3600 * status["gpu_hours"]))
    say(f"{state.store}: {status['state']}, {spent}. {status['reason'] or ''}".strip())


def leaderboard(
    state: RunState, trainings: list[Training], live: Mapping[str, int] | None = None
) -> Table:
    """`live` has the epochs so far of each running task. With None, the journal says what runs."""

    def row(t: Training) -> list[object]:
        epochs = (live or {}).get(t.id, t.epochs)
        busy = "running" if t.running_to else "testing"
        return [
            t.id,
            t.family,
            "" if t.recipe.network.label == t.family else t.recipe.network.label,
            t.recipe.image_size,
            compact(t.parameters),
            f"{epochs}/{t.recipe.epochs}",
            None if t.val_score is None else f"{t.val_score:.3f}",
            busy if t.id in (live or {}) else state.state_of(t, live is None),
        ]

    header = ["id", "family", "network", "px", "params", "epochs", "score", "state"]
    return table(header, map(row, trainings))


def print_outcome(state: RunState) -> None:
    """The champions and references that have been tested, the verdict and its caveats."""
    rows = []
    for training in [*state.champions.values(), *state.references]:
        if training.test:
            result = result_of(training)
            spread = "" if result["val_score_sd"] is None else f" ± {result['val_score_sd']:.3f}"
            role = "winner" if training is state.winner else str(training.role)
            rows.append(
                [
                    "champion" if role == "candidate" else role,
                    training.id,
                    training.family,
                    f"{training.mean_score:.3f}{spread}",
                    result["seeds"],
                    training.test.with_interval("accuracy"),
                    f"{training.test.macro_f1:.3f}",
                    *([] if training.test.kappa is None else [f"{training.test.kappa:.3f}"]),
                ]
            )
    if rows:
        header = ["", "id", "family", "validation", "seeds", "test accuracy (95%)", "test F1"]
        console().print(table([*header, "test kappa"][: len(rows[0])], rows))
        say("")
    say(" ".join(verdict(state)))
    for line in caveats(state):
        say(line)


def print_status(state: RunState, status: Mapping[str, object], most: int) -> None:
    """What `landrace status` shows, with at most `most` candidates in the leaderboard."""
    print_standing(state, status)
    candidates = state.candidates
    say(f"{count(len(candidates), 'candidate')}, scored by validation {SCORES[state.metric]}.\n")
    ranked = state.ranked()
    shown = (ranked + [c for c in candidates if c.val_score is None])[:most]
    live: dict[str, int] | None = None if status["state"] == "running" else {}
    console().print(leaderboard(state, shown + state.references, live))
    for failed in [c for c in state.trainings.values() if c.failure][:5]:
        say(f"{failed.id} failed: {failed.failure}")
    if best := state.front():
        measure = state.second_objective or ""
        say(f"\nThe Pareto front of score against {measure}. Export any with --candidate ID.")
        size = (lambda ms: f"{ms:.1f} ms") if measure == "latency" else compact
        rows = [
            [c.id, c.recipe.network.label, size(c.size(measure)), f"{c.val_score:.3f}"]
            for c in best
        ]
        console().print(table(["id", "network", measure, "score"], rows))
    say("")
    print_outcome(state)
