"""Searches with backbones, on a simulated clock."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.portfolio import CONVNEXT_TINY, DINOV2_BASE, DINOV2_SMALL, MOBILENET_V3
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EarlierModel
from landrace.runs.records import Origin, Role
from landrace.scheduling.evidence import Evidence
from landrace.util.units import Budget
from tests.support.simulation import SimulatedSearch, planner

ALL = ["resnet", "pddnet", "backbone"]


def search(folder, budget, slowness=1.0, **changes):
    return SimulatedSearch(
        folder, planner(2400, 256, **{"family": ALL} | changes), budget, slowness
    )


def of(state, origin):
    return [candidate for candidate in state.candidates if candidate.origin is origin]


@settings(max_examples=6)
@given(st.sampled_from([1800, 2400]), st.sampled_from([1, 2, 4]), st.sampled_from([0.7, 1, 1.3]))
def test_the_leaders_get_most_of_a_budget_that_is_kept(
    tmp_path_factory, seconds, workers, slowness
):
    state = search(tmp_path_factory.mktemp("run"), f"{seconds}s", slowness, workers=workers).run()
    assert 0.75 * seconds < state.spent_seconds < seconds
    assert state.champions.keys() >= set(ALL) and all(c.test for c in state.champions.values())
    tuned = of(state, Origin.FINE_TUNING)
    assert tuned and all(candidate.finished for candidate in tuned)
    if workers < 4:
        assert sum(c.seconds for c in tuned) > sum(c.seconds for c in of(state, Origin.EVOLUTION))


def test_models_with_errors_of_their_own_are_combined(tmp_path):
    state = search(tmp_path, "20m").run()
    assert state.winner is state.champions["ensemble"] and 2 <= len(state.winner.parents) <= 4
    assert state.best_single is state.champions["backbone"]
    assert state.winner.parameters == sum(
        state.trainings[p].parameters for p in state.winner.parents
    )


def test_an_ensemble_counts_as_a_whole_against_a_limit(tmp_path):
    state = search(tmp_path, "20m", max_parameters="30M").run()
    assert all(candidate.parameters <= 30e6 for candidate in state.candidates)
    assert max(candidate.parameters for candidate in state.candidates) > 20e6


def test_no_ensemble_is_made_without_evidence_for_it(tmp_path):
    made = search(tmp_path, "20m")

    def tuned(recipe):
        return "dino" in recipe.network.weights and not recipe.network.is_probe

    made.skill = lambda recipe: (
        3.0 if tuned(recipe) else 1.0 if "dino" in recipe.network.weights else 0.1
    )
    state = made.run()
    assert "ensemble" not in state.champions and tuned(state.winner.recipe)


def test_a_resnet_that_beats_the_probes_is_given_more_time(tmp_path):
    made = search(tmp_path, "20m")
    made.skill = lambda recipe: 3.0 if recipe.family.name == "resnet" else 1.0
    state = made.run()
    assert "resnet" in {candidate.family for candidate in of(state, Origin.FINE_TUNING)}
    assert state.best_single.family == "resnet"


def test_misleading_probes_give_a_deep_convnext_of_the_resnets_image_size(tmp_path):
    made = search(tmp_path, "24m")
    skills = {DINOV2_SMALL: 1.3, CONVNEXT_TINY: 1.1, MOBILENET_V3: 0.6}
    made.skill = lambda recipe: skills.get(recipe.network.weights, 3.0)
    backbone, network = (c.recipe for c in of(made.run(), Origin.FINE_TUNING)[:2])
    assert backbone.network.model == CONVNEXT_TINY and backbone.augmentation
    assert backbone.network.frozen_blocks <= 3 and not network.family.screened
    assert network.image_shape == backbone.image_shape


def test_a_short_search_repeats_no_family_that_is_far_behind(tmp_path):
    made = search(tmp_path, "20m", slowness=0.7, epochs=2)
    made.skill = lambda recipe: 2.5 if recipe.family.screened else 0.3
    state = made.run()
    time_for_a_repeat = 1200 - state.spent_seconds > 2 * state.champions["resnet"].seconds
    assert state.plan.is_short and time_for_a_repeat and not state.with_role(Role.REPEAT)


def test_a_poor_model_never_joins_an_ensemble(tmp_path):
    made = search(tmp_path, "20m")
    state = made.run()
    evidence, members = Evidence(made.store), map(state.trainings.get, state.winner.parents)
    losses = [evidence.loss(member) for member in members]
    assert max(losses) <= 2 * min(losses) < evidence.loss(state.champions["pddnet"])


@pytest.mark.parametrize("budget", ["20m", "60epochs"])
@pytest.mark.parametrize("jobs", [2, 8, 13])
def test_a_search_resumes_in_any_phase(tmp_path, budget, jobs):
    made = search(tmp_path, budget)
    made.run(until=lambda state: len(state.candidates) >= jobs)
    state = made.run()
    assert state.winner.test and len(of(state, Origin.SCREENING)) == len(state.plan.probes)
    assert len(of(state, Origin.FINE_TUNING)) >= 2
    assert state.spent_seconds < 1200 if budget == "20m" else state.spent_epochs <= 60


def test_an_extension_fine_tunes_for_longer(tmp_path):
    made = search(tmp_path, "20m")
    first = of(made.run(), Origin.FINE_TUNING)
    later = of(made.run(budget="70m"), Origin.FINE_TUNING)[len(first) :]
    assert len(later) >= 2 and min(c.seconds for c in later[:2]) > max(c.seconds for c in first)


def test_finish_during_the_screening_gives_a_tested_probe(tmp_path):
    made = search(tmp_path, "20m")
    made.run(until=lambda state: len(state.candidates) == 2)
    state = made.run(finish=True)
    assert state.best_single.recipe.network.is_probe and state.winner.test


def test_the_users_genes_hold_for_every_fine_tune(tmp_path):
    genes = {"trained_fraction": 0.25, "augmentation": 0.2, "backbone": CONVNEXT_TINY, "epochs": 2}
    state = search(tmp_path, "30m", family="backbone", **genes).run()
    tuned = [c.recipe for c in state.candidates if not (c.members or c.recipe.network.is_probe)]
    assert tuned and {(r.network.model, r.augmentation, r.epochs) for r in tuned} == {
        (CONVNEXT_TINY, 0.2, 2)
    }
    assert all(r.network.trained_blocks == round(r.network.kept_blocks / 4) for r in tuned)


def test_a_plan_screens_what_its_budget_and_machine_admit():
    def plan(budget, images=2400, **options):
        return planner(images, 256, family=ALL, **options).plan(Budget.parse(budget))

    def models(made):
        return {probe["backbone"] for probe in made.probes}

    assert models(plan("20m")) == {DINOV2_SMALL, CONVNEXT_TINY, MOBILENET_V3}
    assert DINOV2_BASE in models(plan("1h", gpu=True))
    assert models(plan("20m", max_parameters="3M")) == {MOBILENET_V3}
    assert plan("20m").screened_images is None and plan("1h", 54_000).screened_images <= 4000
    assert not plan("20m", pretrained=False).probes


@pytest.mark.parametrize("budget", ["20m", "60epochs"])
def test_an_earlier_ensemble_is_continued_and_tested_within_the_budget(tmp_path, budget):
    tuned = Recipe(BackboneSpec(CONVNEXT_TINY, 18, 3, (18,)), image_size=160, augmentation=0)
    probe = replace(tuned, network=BackboneSpec(DINOV2_SMALL, 12, 0, (12,)), epochs=1)
    made = search(tmp_path, budget)
    earlier = EarlierModel("m", ["a", "b"], Recipe.ensemble_of([probe, tuned]))
    made.planner = replace(made.planner, earlier=earlier)
    state = made.run()
    (continued,) = of(state, Origin.CONTINUED)
    assert continued.finished and continued.recipe.starts_from == "m-2" and state.earlier_tested
    assert state.spent_seconds < 1200 if budget == "20m" else state.spent_epochs <= 60


def test_under_a_latency_limit_noise_in_timing_does_not_refuse_the_fine_tunes(tmp_path):
    simulated = search(tmp_path, "30m", backbone=MOBILENET_V3, family="backbone", max_latency="3ms")
    simulated.planner.problem.latency_rates = [0.0, 0.0, 0.0]
    # The machine is idle when the three probes are timed, and busy from then on.
    timings = iter([2.9, 2.0, 1.3])
    simulated.measure_latency = lambda recipe: next(timings, 3.4)
    state = simulated.run()
    tuned = [candidate for candidate in of(state, Origin.FINE_TUNING) if candidate.finished]
    assert len({candidate.recipe.network.kept_blocks for candidate in tuned}) == 2
    assert all(c.recipe.teacher_weight and c.latency_ms <= 3 for c in tuned)
    assert state.winner.latency_ms <= 3 and not state.winner.recipe.network.is_probe


@pytest.mark.parametrize(
    ("error", "sizes"), [(0.8, {8: 224, 12: 192, 16: 160}), (1.3, {8: 192, 12: 160, 16: 128})]
)
def test_each_cut_gets_the_largest_images_that_measure_within_a_limit(tmp_path, error, sizes):
    simulated = search(tmp_path, "30m", family="backbone", max_latency="3ms")

    def measure(recipe):
        return error * simulated.planner.problem.size(recipe, "latency")

    simulated.measure_latency = simulated.planner.measure_latency = measure
    state = simulated.run()
    probes = of(state, Origin.SCREENING)
    assert {p.recipe.network.kept_blocks: p.recipe.image_size for p in probes} == sizes
    assert len(probes) == 3 and all(probe.has_score for probe in probes)
    tuned = [candidate for candidate in of(state, Origin.FINE_TUNING) if candidate.finished]
    assert len({candidate.recipe.network.kept_blocks for candidate in tuned}) == 2
    assert all(candidate.latency_ms <= 3 for candidate in [*tuned, state.winner])
