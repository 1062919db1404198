"""Searches of brief trials and long trainings, on a simulated clock."""

from dataclasses import replace

import pytest

from landrace.config import search_settings
from landrace.planning.problem import Problem
from landrace.runs.plan import Speed
from landrace.runs.records import Failure, FailureKind, SplitCounts
from landrace.train.tasks import TaskResult, TrainTask
from landrace.util.units import Budget
from landrace.workflows.search import Search
from tests.support.commands import ROOT
from tests.support.simulation import SimulatedSearch, planner

BUDGET = Budget.parse("15m")
_ZEN_4 = Speed("cpu", (2.3e-11, 3.2e-09, 5.2e-09, 3.7e-08, 4.8e-09, 0.00012), (3.2e-08, 0.00019))


def test_many_trials_share_a_prefix_and_each_familys_best_is_trained_in_full(tmp_path):
    state = SimulatedSearch(tmp_path, planner(), "15m").run()
    trials = [candidate for candidate in state.candidates if candidate.is_trial]
    assert len(trials) >= 20 and all(trial.finished for trial in trials)
    assert 0.85 * 900 < state.spent_seconds < 900
    for family, champion in state.champions.items():
        own = [trial for trial in trials if trial.family == family]
        best = min(own, key=lambda trial: trial.history[-1].val_loss)
        seconds = [sum(trial.history[-1].seconds for trial in each) for each in (own, trials)]
        assert 0.4 < seconds[0] / seconds[1] < 0.6 and champion.parents == (best.id,)
        assert {state.trainings[p].family for trial in own for p in trial.parents} == {family}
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
    cramped = replace(planner(), cache_bytes=9e8).plan(BUDGET).prefixes
    assert {family: genes["image_size"] for family, genes in cramped.items()} == {"resnet": 96}
    assert planner().plan(BUDGET).prefixes.keys() == {"resnet", "pddnet"}


@pytest.mark.parametrize(
    ("minutes", "changes"), [(6, {}), (10, {}), (12, {"workers": 1}), (10, {"depth3": 20})]
)
def test_a_short_budget_gives_up_pixels_and_trials_before_shared_stages(tmp_path, minutes, changes):
    made = planner(1350, 256, **changes)
    splits = dict.fromkeys("abc", SplitCounts(450, 90, 600))
    data = replace(made.problem.data, classes=splits)
    made = replace(made, problem=replace(made.problem, data=data), speed=_ZEN_4)
    search = SimulatedSearch(tmp_path, made, f"{minutes}m")
    search.skill = lambda recipe: 3.0 if recipe.views else 0.5
    state = search.run()
    assert state.plan.prefixes.keys() == {"resnet", "pddnet"}
    assert all(c.recipe.views and c.finished and c.epochs > 2 for c in state.champions.values())
    tried = [candidate.genes for candidate in state.candidates]
    assert all(genome in tried for genome in state.plan.starting_genomes)
    assert any(not genome["views"] for genome in tried)


def test_a_kind_that_is_far_behind_is_not_bred(tmp_path):
    search = SimulatedSearch(tmp_path, planner(), "15m")
    search.skill = lambda recipe: 0.5 if recipe.views else 3.0
    state = search.run()
    late = [trial for trial in state.candidates[8:] if trial.is_trial]
    assert len(late) > 10 and not any(trial.recipe.views for trial in late)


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
