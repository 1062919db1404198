"""Plans."""

import pytest

from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.recipe import Recipe
from landrace.util.errors import InputError
from landrace.util.units import Budget
from tests.support.simulation import planner


def test_a_plan_grows_with_its_budget_and_machine():
    laptop = planner().plan(Budget.parse("5m"))
    night = planner(54_000, 256, workers=8, gpu=True).plan(Budget.parse("10h"))
    assert laptop.epochs < 6 < 15 < night.epochs
    assert not laptop.references and [r.image_size for r in night.references.values()] == [224, 224]
    assert max(laptop.image_sizes) <= 192 and max(night.image_sizes) == 256
    assert set(laptop.families) == set(night.families) == {"resnet", "pddnet"}


def test_fine_tuning_gives_up_epochs_before_pixels_and_training_from_scratch_does_not():
    # A second objective needs full trainings, and not trials.
    made = planner(minimize="macs")
    budget = Budget(
        30 * made.estimator.epoch_seconds(Recipe(ResNetSpec(), image_size=192)), "seconds"
    )
    tuned, scratch = made.plan(budget), planner(pretrained=False).plan(budget)
    assert tuned.rungs == (1, 4)
    assert scratch.epochs > tuned.epochs
    assert {genome["image_size"] for genome in tuned.starting_genomes} == {192}
    assert "bottleneck" in {genome.get("block") for genome in tuned.starting_genomes}


def test_the_budgets_that_a_plan_names_are_enough():
    with pytest.raises(InputError, match="too small") as refusal:
        planner().plan(Budget.parse("20s"))
    assert planner().plan(Budget.parse(str(refusal.value).split()[-1].rstrip("."))).families
    note = planner().plan(Budget.parse("15m")).notes[-1]
    assert (
        len(planner().plan(Budget.parse(note.split("--budget ")[1].split(",")[0])).references) == 2
    )


def test_with_papers_takes_the_largest_size_that_fits():
    sizes = [
        planner(with_papers=True).plan(Budget.parse(b)).references["resnet197"].image_size
        for b in ("1h", "50h")
    ]
    assert sizes[0] < sizes[1] == 192
    with pytest.raises(InputError, match="the papers' networks"):
        planner(with_papers=True).plan(Budget.parse("2m"))


def test_a_family_that_cannot_meet_a_limit_is_named():
    plan = planner(max_parameters="3M", resnet_width=1, max_width=512).plan(Budget.parse("15m"))
    assert plan.families == ["pddnet"] and "Left out: resnet, because" in plan.notes[0]
    with pytest.raises(InputError, match="No network is within the limits"):
        planner(max_parameters=100).plan(Budget.parse("15m"))


def test_under_a_limit_a_resnet_keeps_its_early_stages_whole():
    made = planner(max_parameters="3M")
    known = [
        genome for genome in made.plan(Budget.parse("15m")).starting_genomes if "block" in genome
    ]
    assert known and all(g["resnet_width"] == 1 and g["max_width"] >= 128 for g in known)
    assert all(made.problem.within_limits(made.problem.recipe(genome)) for genome in known)


def timed_by(error, **changes):
    """A planner whose timings are what `error` makes of a recipe's estimate."""
    made = planner(2400, 256, family="backbone", **changes)
    made.measure_latency = lambda recipe: error(recipe) * made.problem.size(recipe, "latency")
    return made


@pytest.mark.parametrize("limit", ["0.8ms", "1.5ms", "3ms", "8ms"])
def test_every_probe_has_measured_within_the_limit_on_latency(limit):
    made = timed_by(lambda recipe: 1.2, max_latency=limit)
    probes = map(made.problem.recipe, made.plan(Budget.parse("20m")).probes)
    assert 0 < max(map(made.measure_latency, probes)) <= made.problem.limits["latency"]


def test_a_backbone_that_measures_too_slow_costs_the_others_no_pixels():
    made = timed_by(lambda r: 1 if "mobile" in r.network.model else 100, max_latency="12ms")
    probes = made.plan(Budget.parse("20m")).probes
    assert [probe["image_size"] for probe in probes] == [224] * 3


def test_a_limit_that_no_timing_meets_is_refused_before_the_search():
    with pytest.raises(InputError, match="No network is within the limits"):
        timed_by(lambda recipe: 100, max_latency="1ms").plan(Budget.parse("20m"))


def test_a_small_cache_moves_no_probe_over_a_limit():
    made = planner(2400, 256, family="backbone", max_macs="100M")
    made.cache_bytes = 2400 * 3 * 230**2
    probes = map(made.problem.recipe, made.plan(Budget.parse("20m")).probes)
    assert 0 < max(made.problem.size(probe, "macs") for probe in probes) <= 100e6
