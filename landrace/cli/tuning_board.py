"""The tuning of a user's own training in the terminal, as it goes and afterwards."""

from collections.abc import Collection, Mapping
from typing import Any

from rich.table import Table

from landrace.cli.board import print_standing
from landrace.cli.live import BUSY, LEADERS, Terminal
from landrace.cli.output import console, say, table
from landrace.reports.spending import budget_line
from landrace.reports.tuning import genes_words, score_words, tuning_caveats, tuning_verdict
from landrace.runs.events import Event, TuningJobFinished
from landrace.runs.tuning import TunedCandidate, TuningState

_SHOWN_GENES, _SHOWN_FAILURES = 8, 5


def _leaderboard(state: TuningState, shown: Collection[TunedCandidate], running: bool) -> Table:
    genes = list(state.head.space)[:_SHOWN_GENES]
    rows = (
        [
            *(c.id, f"{c.epochs}/{c.full_epochs}", score_words(c.val_score)),
            state.state_of(c, running),
            *(str(c.genes.get(name, "-")) for name in genes),
        ]
        for c in shown
    )
    return table(["id", "epochs", "score", "state", *genes], rows)


def _failure_text(candidate: TunedCandidate, earlier: Collection[TunedCandidate]) -> str:
    """A traceback is shown once, however many candidates it fails."""
    text = f"{candidate.id} ({genes_words(candidate.genes)}) failed: {candidate.failure}"
    frames = candidate.traceback.splitlines()[:-1]
    new = frames and all(other.traceback.splitlines()[:-1] != frames for other in earlier)
    return f"{text}\n{candidate.traceback}" if new else text


def print_tuning_outcome(state: TuningState) -> None:
    say(" ".join(tuning_verdict(state)))
    for line in tuning_caveats(state):
        say(line)


def print_tuning_status(state: TuningState, status: Mapping[str, Any], most: int) -> None:
    print_standing(state, status)
    shown = (state.ranked() + [c for c in state.candidates if not c.has_score])[:most]
    say("")
    console().print(_leaderboard(state, shown, status["state"] == "running"))
    failed = [candidate for candidate in state.candidates if candidate.failure][:_SHOWN_FAILURES]
    for number, candidate in enumerate(failed):
        say(_failure_text(candidate, failed[:number]))
    say("")
    print_tuning_outcome(state)


class TuningTerminal(Terminal):
    """Shows each failure with the user's own traceback."""

    def __init__(self) -> None:
        self._failed: list[TunedCandidate] = []
        super().__init__()

    def _tell_of(self, event: Event, state: TuningState) -> None:
        if not isinstance(event, TuningJobFinished):
            return
        candidate = state.by_id[event.id]
        if event.failure:
            self.say(_failure_text(candidate, self._failed))
            self._failed.append(candidate)
        elif event.reports and not self._console.is_terminal:
            self.say(
                f"{candidate.id}, epoch {candidate.epochs}/{candidate.full_epochs}: score "
                f"{score_words(candidate.score)} [{budget_line(state, state.spent)}]"
            )

    def _leaders(self, state: TuningState, live: dict[str, int]) -> Table:
        leaders = state.ranked()[:LEADERS]
        busy = [state.by_id[name] for name in live if state.by_id[name] not in leaders]
        return _leaderboard(state, leaders + busy[:BUSY], True)
