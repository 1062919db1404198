"""A user's own training, on a simulated clock and a real journal."""

import heapq
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landrace import Float, Int, LandraceError
from landrace.config import tune_settings
from landrace.runs.events import CodeStored, Ended, Started, TuningCreated
from landrace.runs.recorder import Recorder
from landrace.runs.records import Failure, FailureKind, Report
from landrace.runs.tuning import TuningState
from landrace.scheduling.tuning import TuningScheduler
from landrace.search.chooser import STRATEGIES
from landrace.usercode.space import stored_space
from landrace.usercode.tasks import UserResult
from landrace.util.store import Store
from tests.support.simulation import SimulatedClock

SPACE = stored_space({"x": Float(0, 1), "size": Int(1, 8)})


def simulate(
    folder, workers=2, gpus=0, jobs=None, extends=False, finish=False, code=None, **changes
):
    """One start. Larger is better and slower. It is interrupted after `jobs` results."""
    asked, state, clock = tune_settings(changes), TuningState(Store(folder)), SimulatedClock()
    state.refresh()
    clock.resume_from(state.spent_seconds, state.gpu_seconds)
    clock.count_workers(workers, gpus)
    recorder = Recorder(state, clock)
    if not state.exists:
        recorder.record(
            TuningCreated("id", "t", SPACE, (3, 9, 27), asked.strategy, 0, asked.budget)
        )
    recorder.record(CodeStored("code.zip", {"mine.py": code or "sound"}))
    recorder.record(Started(asked.budget, extends, workers, 1, gpus=gpus))
    scheduler, out = TuningScheduler(recorder, asked, finish), []
    while True:
        while len(out) < workers and (task := scheduler.next_task()):
            epochs = range(task.start_epoch + 1, task.stop_epoch + 1)
            final = task.genes["size"] / 80 - abs(task.genes["x"] - 0.3)
            result = UserResult(seconds=len(epochs) * task.genes["size"])
            result.reports = [Report(final - 1 / epoch) for epoch in epochs]
            if code == "cannot load" and task.start_epoch:
                result = UserResult(failure=Failure(FailureKind.EXCEPTION, code))
            heapq.heappush(out, (clock.now() + result.seconds, task.candidate, task, result))
        if not out or len(state.timeline) == jobs:
            recorder.record(Ended("interrupted" if out else "finished"))
            return state
        clock.earlier_seconds, _, task, result = heapq.heappop(out)
        scheduler.finish(task, result)


@pytest.mark.parametrize("strategy", sorted(STRATEGIES))
def test_every_strategy_uses_its_time_and_finishes_a_winner(tmp_path, strategy):
    state = simulate(tmp_path, strategy=strategy, budget="15m")
    assert state.winner.finished and 0.8 * 900 < state.spent_seconds <= 1.02 * 900


@settings(max_examples=15)
@given(st.integers(27, 200), st.integers(1, 4), st.integers(1, 20))
def test_an_epoch_budget_holds_through_an_interrupt(epochs, workers, jobs):
    with tempfile.TemporaryDirectory() as folder:
        for stop in (jobs, None):
            state = simulate(
                folder, workers, jobs=stop, strategy="random", budget=f"{epochs}epochs"
            )
    assert state.winner and state.epochs_done == state.spent_epochs <= epochs


def test_a_resumed_run_goes_on_as_it_would_have(tmp_path):
    whole = simulate(tmp_path / "whole", 1, budget="150epochs")
    simulate(tmp_path / "parts", 1, jobs=14, budget="150epochs")
    parts = simulate(tmp_path / "parts", 1, budget="150epochs")
    assert [(c.genes, c.scores) for c in parts.candidates] == [
        (c.genes, c.scores) for c in whole.candidates
    ]
    extended = simulate(tmp_path / "parts", 1, extends=True, budget="220epochs")
    assert 200 < extended.spent_epochs <= 220 and extended.winner.score >= whole.winner.score


def test_gpu_hours_last_as_long_as_the_gpus_allow(tmp_path):
    for gpus in (2, 4):
        state = simulate(tmp_path / str(gpus), gpus, gpus, strategy="random", budget="1gpuh")
        assert 0.8 * 3600 < state.gpu_seconds <= 1.02 * 3600
        assert state.gpu_seconds == pytest.approx(gpus * state.spent_seconds)


def test_stop_rules_end_a_run_early_with_a_finished_winner(tmp_path):
    hit = simulate(tmp_path / "target", strategy="random", budget="9h", target_score=-0.1)
    assert "target score of -0.1" in hit.stopped_because and hit.winner.score >= -0.1
    stalled = simulate(tmp_path / "stalled", strategy="random", budget="9h", patience="5m")
    assert "not risen for 5m" in stalled.stopped_because
    assert all(s.winner.finished and s.spent_seconds < 3600 for s in (hit, stalled))


def test_finish_trains_only_the_leader(tmp_path):
    before = simulate(tmp_path, jobs=4, strategy="random", budget="9h")
    after = simulate(tmp_path, finish=True, budget="9h")
    assert after.winner.id == before.leader.id and after.winner.finished
    assert after.spent_epochs == before.epochs_done + 27 - before.leader.epochs


def test_a_training_that_cannot_go_on_stops_the_run_and_loses_no_candidate(tmp_path):
    with pytest.raises(LandraceError, match="first 4 jobs that went on from a folder failed"):
        simulate(tmp_path, strategy="random", budget="300epochs", code="cannot load")
    mended = simulate(tmp_path, budget="300epochs")
    assert mended.winner.finished and not any(c.failure for c in mended.candidates)
    assert mended.epochs_done == mended.spent_epochs <= 300
