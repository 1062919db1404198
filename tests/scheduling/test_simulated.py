"""Whole searches, with the real scheduler and journal on a simulated clock."""

import subprocess
import sys
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from landrace.recipes.genes import Float
from landrace.recipes.genome import GENES
from landrace.runs.events import JobFinished, JobStarted
from landrace.runs.journal import Journal
from tests.support.commands import ROOT
from tests.support.simulation import SimulatedSearch, planner


def events(state, kind):
    return [event for event in Journal(state.store).read_new() if isinstance(event, kind)]


@settings(max_examples=8)
@given(
    st.sampled_from([240, 900, 2400]),
    st.sampled_from([1, 2, 4]),
    st.sampled_from([0.5, 1, 1.6]),
    st.booleans(),
)
def test_a_time_budget_is_kept_and_used(tmp_path_factory, seconds, workers, slowness, pretrained):
    folder, made = tmp_path_factory.mktemp("run"), planner(workers=workers, pretrained=pretrained)
    state = SimulatedSearch(folder, made, f"{seconds}s", slowness).run()
    assert 0.65 * seconds < state.spent_seconds < seconds
    assert [c.finished and bool(c.test) for c in state.champions.values()] == [True, True]
    if seconds >= 900 and workers >= 2:
        assert len(state.candidates) >= 16


@settings(max_examples=6)
@given(st.floats(0.05, 0.8), st.sampled_from([None, 4]))
def test_an_interrupted_timed_search_resumes_and_loses_no_job(tmp_path_factory, moment, epochs):
    search = SimulatedSearch(tmp_path_factory.mktemp("run"), planner(epochs=epochs), "15m")
    first = search.run(until=lambda state: state.spent_seconds > 900 * moment)
    assert first.ending == "interrupted" and any(t.running_to for t in first.trainings.values())
    state = search.run()
    assert state.ending == "finished" and 0.65 * 900 < state.spent_seconds < 900
    assert all(c.finished and c.test for c in state.champions.values())
    started = [(event.id, event.stop) for event in events(state, JobStarted)]
    assert len(set(started)) == len(started) == len(events(state, JobFinished))
    assert all(
        state.trainings[t.id].scores[: t.epochs] == t.scores for t in first.trainings.values()
    )


@settings(max_examples=6)
@given(st.integers(1, 55))
def test_under_an_epoch_budget_an_interrupt_changes_nothing(tmp_path_factory, epochs):
    calm, broken = (
        SimulatedSearch(tmp_path_factory.mktemp("run"), planner(workers=1), "60epochs")
        for _ in "ab"
    )
    broken.run(until=lambda state: state.spent_epochs >= epochs)
    first, second = (
        [(t.genes, t.scores) for t in s.run().trainings.values()] for s in (calm, broken)
    )
    assert first == second


def a_leader_has_a_job_out(state):
    return any(leader.running_to for leader in state.leaders.values())


def test_finish_completes_the_leaders_and_starts_no_candidate(tmp_path):
    search = SimulatedSearch(tmp_path, planner(epochs=12), "200epochs")
    first = search.run(until=a_leader_has_a_job_out)
    state = search.run(finish=True)
    assert len(state.candidates) == len(first.candidates)
    assert [champion.epochs for champion in state.champions.values()] == [12, 12]


def test_a_leader_that_ran_out_of_time_is_not_let_back_in(tmp_path):
    search = SimulatedSearch(tmp_path, planner(epochs=12), "10m")
    search.run(until=a_leader_has_a_job_out)
    search.slowness = 12
    state = search.run()
    late = [champion for champion in state.champions.values() if champion.timed_out]
    # The tests are twelve times slower too.
    assert late and state.spent_seconds < 1.05 * 600
    jobs = Counter((event.id, event.stop) for event in events(state, JobStarted))
    assert max(jobs.values()) == 1

    search.slowness, earlier = 1, late[0].model
    state = search.run(
        budget="20m", until=lambda s: s.trainings[late[0].id].epochs > late[0].epochs
    )
    trained_on = state.trainings[late[0].id]
    assert trained_on.test is None and list(trained_on.tests) == [earlier]


def test_a_run_resumes_on_its_own_genes(tmp_path, monkeypatch):
    search = SimulatedSearch(tmp_path, planner(workers=1), "60epochs")
    search.run(until=lambda state: state.spent_epochs > 3)
    monkeypatch.setitem(GENES, "augmentation", Float(0.99, 1.0))
    search.planner = planner(workers=1)
    assert min(c.genes["augmentation"] for c in search.run().candidates[-8:]) < 0.99


def test_a_timm_model_can_be_a_family(tmp_path):
    state = SimulatedSearch(
        tmp_path, planner(family=["resnet", "mobilenetv2_100"]), "60epochs"
    ).run()
    assert set(state.champions) == {"resnet", "mobilenetv2_100"} and state.spent_epochs <= 60


def test_scheduling_imports_no_torch_ray_or_mlflow(tmp_path):
    program = (
        "import sys; from tests.support.simulation import SimulatedSearch, planner;"
        "SimulatedSearch(sys.argv[1], planner(), '3m').run(); print(*sys.modules)"
    )
    modules = subprocess.check_output(
        [sys.executable, "-c", program, tmp_path], cwd=ROOT, text=True
    )
    assert "deap" in modules.split() and not {"torch", "ray", "mlflow"} & set(modules.split())
