"""A search ends by its rules, and follows the workers and GPUs that it really has."""

import pytest

from landrace.runs.records import Role
from landrace.util.units import Budget
from tests.support.simulation import SimulatedClock, SimulatedSearch, planner


def test_a_target_score_ends_a_search_with_tested_champions(tmp_path):
    state = SimulatedSearch(tmp_path, planner(target_score=0.5, epochs=4), "6h").run()
    assert "reached the target score of 0.5" in state.stopped_because
    assert state.winner.test and state.spent_seconds < 3 * 3600


def test_a_stalled_search_ends_but_not_before_its_fine_tunes(tmp_path):
    stalled = planner(family=["resnet", "backbone"], patience="1s")
    state = SimulatedSearch(tmp_path, stalled, "2h").run()
    assert "had not risen" in state.stopped_because and state.fine_tunes and state.winner.test


def test_a_plan_for_eight_workers_keeps_its_time_on_two(tmp_path):
    search = SimulatedSearch(tmp_path, planner(workers=8, epochs=4), "2h")
    search.run(until=lambda state: len(state.timeline) == 3)
    search.live_workers = 2
    state = search.run()
    assert state.start.workers == 8 and state.spent_seconds < 1.05 * 7200
    assert not any(training.timed_out for training in state.with_role(Role.REPEAT))


def test_gpu_time_is_counted_as_gpus_come_and_go():
    clock, budget = SimulatedClock(), Budget.parse("2 GPU hours")
    for seconds, gpus in ((300, 1), (900, 4), (1500, 2)):
        clock.earlier_seconds = seconds
        clock.count_workers(gpus, gpus)
    assert clock.gpu_seconds() == 600 + 4 * 600
    assert clock.seconds_left(budget) == (7200 - 3000) / 4


@pytest.mark.parametrize("text", ["20gpuh", "20 GPU hours", "20gpu-hours", "20 GPU-h"])
def test_gpu_hours_are_read_as_people_write_them(text):
    assert Budget.parse(text) == Budget(72_000, "gpu_seconds") == Budget.parse("20gpuh")
    assert str(Budget.parse(text)) == "20gpuh"
