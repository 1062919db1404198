"""Searches of brief trials and long trainings, on a simulated clock."""

from dataclasses import replace

import pytest

from landrace.config import search_settings
from landrace.planning.problem import Problem
from landrace.runs.records import Failure, FailureKind
from landrace.train.tasks import TaskResult, TrainTask
from landrace.util.units import Budget
from landrace.workflows.search import Search
from tests.support.commands import ROOT
from tests.support.simulation import SimulatedSearch, planner

BUDGET = Budget.parse("15m")


def test_many_trials_share_a_prefix_and_each_familys_best_is_trained_in_full(tmp_path):
    state = SimulatedSearch(tmp_path, planner(), "15m").run()
    trials = [candidate for candidate in state.candidates if candidate.is_trial]
    assert len(trials) >= 20 and all(trial.finished for trial in trials)
    assert 0.85 * 900 < state.spent_seconds < 900
    for family, champion in state.champions.items():
        own = [trial for trial in trials if trial.family == family]
        best = min(own, key=lambda trial: trial.history[-1].val_loss)
        assert len(own) >= len(trials) / 2 - 2 and champion.parents == (best.id,)
        assert champion.finished and champion.recipe.epochs > 5 * best.recipe.epochs
        assert champion.recipe.network == best.recipe.network
        shared = [trial.genes for trial in own if trial.recipe.views]
        assert shared and all(state.plan.prefixes[family].items() <= g.items() for g in shared)
    assert not any(trial.recipe.teacher_weight for trial in trials)


@pytest.mark.parametrize(
    "changes",
    [
        {"strategy": "tpe"},
        {"max_parameters": "20M"},
        {"max_width": 64},
        {"family": "pddnet"},
        {"learning_rate": 0.002, "optimizer": "adam", "batch_size": 32, "teacher_weight": 0},
        {"augmentation": 0.4, "workers": 4},
    ],
    ids=str,
)
def test_trials_and_long_trainings_keep_to_the_users_settings(tmp_path, changes):
    made = planner(**changes)
    state = SimulatedSearch(tmp_path, made, "10m").run()
    assert state.plan.has_trials and state.spent_seconds < 600
    assert not any(champion.is_trial for champion in state.champions.values())
    for candidate in state.candidates:
        assert made.problem.within_limits(candidate.recipe)
        for name in changes.keys() & vars(candidate.recipe).keys():
            assert getattr(candidate.recipe, name) == changes[name]


@pytest.mark.parametrize(
    "made",
    [
        planner(gpu=True, images=200_000),
        planner(pretrained=False),
        planner(epochs=3),
        planner(minimize="macs"),
        replace(planner(), cache_bytes=3e8),
    ],
)
def test_other_searches_train_each_candidate_in_full(made):
    plan = made.plan(BUDGET)
    assert not (plan.has_trials or plan.prefixes or plan.teacher_weight)


def test_frozen_stages_are_shared_only_if_the_disk_has_room():
    assert not replace(planner(), cache_bytes=9e8).plan(BUDGET).prefixes
    assert planner().plan(BUDGET).prefixes.keys() == {"resnet", "pddnet"}


def test_a_familys_runner_up_takes_the_place_of_a_long_training_that_fails(tmp_path):
    class FirstFails(SimulatedSearch):
        def perform(self, task, state):
            if isinstance(task, TrainTask) and [t.id for t in state.fine_tunes] == [task.training]:
                return TaskResult(seconds=1, failure=Failure(FailureKind.DIVERGED, "NaN"))
            return super().perform(task, state)

    state = FirstFails(tmp_path, planner(workers=1), "20m").run()
    assert state.fine_tunes[0].failure
    assert [champion.is_trial for champion in state.champions.values()] == [False, False]


def test_a_later_search_starts_from_the_trials_of_an_earlier_one(tmp_path):
    earlier = SimulatedSearch(tmp_path, planner(), "10m").run()
    genomes = [
        c.genes | {"depth4": 2} for c in earlier.ranked("resnet") if c.is_trial and c.recipe.views
    ]
    again = replace(planner(), inherited=genomes[:1]).plan(Budget.parse("30m"))
    assert any(g.get("depth4") == 2 and g["views"] for g in again.starting_genomes)
    in_full = replace(planner(epochs=3), inherited=genomes[:1]).plan(Budget.parse("30m"))
    assert in_full.starting_genomes[0]["augmentation"] > 0


@pytest.mark.parametrize("name", ["resnet197", "pddnet"])
def test_the_papers_protocols_have_no_teacher_and_no_shared_stages(name):
    made = planner(20_000, 256, gpu=True)
    problem = Problem(search_settings(ROOT / f"search/{name}.yaml", {}), made.problem.data)
    for budget in (problem.settings.budget, Budget.parse("100h")):
        plan = replace(made, problem=problem).plan(budget)
        assert plan.epochs == 100 and not (plan.has_trials or plan.prefixes)
        assert not any("dino" in weights for weights in Search._needs_of(plan, problem).weights)


def test_a_long_training_whose_time_ran_out_still_ranks_ahead_of_the_trials(tmp_path):
    search = SimulatedSearch(tmp_path, planner(), "10m")
    search.run(until=lambda state: state.fine_tunes)
    search.slowness = 2
    state = search.run()
    assert any(champion.timed_out for champion in state.champions.values())
    assert set(state.ranked()[:2]) == set(state.champions.values())
