"""Show a run as it goes: a live leaderboard on a terminal, plain lines anywhere else."""

import time
from collections.abc import Mapping
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from landrace.cli.board import leaderboard
from landrace.cli.output import console, printable
from landrace.reports.spending import budget_line
from landrace.runs.events import EpochsDone, Event, FinalistsChosen, JobFinished
from landrace.runs.recorder import Recorder
from landrace.runs.records import SCORES
from landrace.util.text import count
from landrace.util.units import duration
from landrace.workflows.observer import Observer

LEADERS = BUSY = 8
_PLAIN_PROGRESS_SECONDS = 15


def _bar(label: str, done: float, total: float, words: str) -> Table:
    line = Table.grid(padding=(0, 1))
    line.add_row(label, ProgressBar(total, done, width=20), words)
    return line


class Terminal(Observer):
    """Writes to standard error, for as long as its `with` block lasts."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._recorder: Recorder[Any] | None = None
        self._out: Mapping[str, int] = {}
        self._task: tuple[str, int, int] | None = None
        self._task_began = self._last_line = time.monotonic()
        self._live = Live(
            console=self._console,
            get_renderable=self._render,
            refresh_per_second=1,
            transient=True,
            redirect_stdout=False,
        )

    def __enter__(self) -> "Terminal":
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        self._live.stop()
        if kind is KeyboardInterrupt and self._recorder:
            self.say("Interrupted. The same command carries on from here.")

    def say(self, text: str) -> None:
        self._console.print(printable(text), soft_wrap=True)

    def _task_words(self, done: int, total: int) -> str:
        left = (time.monotonic() - self._task_began) * (total - done) / max(done, 1)
        return f"{done:,} of {total:,}, {duration(left)} left"

    def progress(self, task: str, done: int, total: int) -> None:
        now = time.monotonic()
        if not self._task or self._task[0] != task:
            self._task_began = now
        self._task = (task, done, total) if done < total else None
        if not self._console.is_terminal and now - self._last_line > _PLAIN_PROGRESS_SECONDS:
            self._last_line = now
            self.say(f"{task}: {self._task_words(done, total)}")

    def watch(self, recorder: Recorder[Any], out: Mapping[str, int]) -> None:
        self._recorder, self._out = recorder, out

    def recorded(self, event: Event) -> None:
        if self._recorder:
            self._tell_of(event, self._recorder.state)

    def _tell_of(self, event: Event, state: Any) -> None:
        match event:
            case FinalistsChosen():
                repeats = sum(len(names) * event.seeds[f] for f, names in event.finalists.items())
                seeds = f"{count(repeats, 'repeat')} with new seeds, and then " if repeats else ""
                self.say(f"Finals: {seeds}the test set.")
            case JobFinished() if event.failure:
                self.say(f"{event.id} failed: {event.failure}")
            case JobFinished() | EpochsDone() if event.epochs and not self._console.is_terminal:
                t = state.trainings[event.id]
                names = " ".join(dict.fromkeys([t.id, t.family, t.recipe.network.label]))
                self.say(
                    f"{names} at {t.recipe.image_shape}, epoch {t.epochs}/{t.recipe.epochs}: "
                    f"validation {SCORES[state.metric]} {t.val_score:.3f} "
                    f"[{budget_line(state, state.spent)}]"
                )

    def _leaders(self, state: Any, live: dict[str, int]) -> Table:
        leaders = state.ranked()[:LEADERS]
        busy = [state.trainings[name] for name in live if state.trainings[name] not in leaders]
        return leaderboard(state, leaders + busy[:BUSY], live)

    def _render(self) -> RenderableType:
        if task := self._task:
            return _bar(*task, self._task_words(*task[1:]))
        if not (recorder := self._recorder):
            return ""
        state, live = recorder.state, dict(self._out)
        spent = recorder.clock.spent(state.spent_epochs)
        if budget := state.budget:
            used, total = budget.used(spent), budget.amount
        else:
            trainings = list(state.trainings.values())
            used = sum(live.get(t.id, t.epochs) for t in trainings)
            total = sum(t.recipe.epochs for t in trainings) or 1
        tried = count(len(state.candidates), "candidate")
        label = "Finishing" if state.ending else "Finals" if state.evolution_closed else tried
        bar = _bar(label, used, total, budget_line(state, spent))
        return Group("", bar, self._leaders(state, live))
