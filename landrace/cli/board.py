"""The leaderboard and the champions, as tables."""

from collections.abc import Mapping

from rich.table import Table

from landrace.cli.output import console, say, table
from landrace.reports.status import result_of
from landrace.reports.words import caveats, verdict
from landrace.runs.records import SCORES
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.util.text import count
from landrace.util.units import compact, duration


def budget_line(state: RunState, spent_seconds: float) -> str:
    """How much of the budget is used, and about how long the rest will take."""
    budget = state.budget
    if budget is None:
        return f"{duration(spent_seconds)} spent"
    if budget.timed:
        left = duration(budget.amount - spent_seconds)
        return f"{duration(spent_seconds)} of {budget} used, {left} left"
    done = sum(training.epochs for training in list(state.trainings.values()))
    left = duration(spent_seconds * (budget.amount - done) / done) if done else "unknown time"
    return f"{done} of {budget.amount:.0f} epochs used, about {left} left"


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
                ]
            )
    if rows:
        header = ["", "id", "family", "validation", "seeds", "test accuracy (95%)", "test F1"]
        console().print(table(header, rows))
        say("")
    say(" ".join(verdict(state)))
    for line in caveats(state):
        say(line)


def print_status(state: RunState, status: Mapping[str, object], most: int) -> None:
    """What `landrace status` shows, with at most `most` candidates in the leaderboard."""
    spent = budget_line(state, float(str(status["spent_seconds"])))
    candidates = state.candidates
    say(f"{state.store}: {status['state']}, {spent}. {status['reason'] or ''}".strip())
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
