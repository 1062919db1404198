"""Plans and the time budget, with the real schedule on a simulated clock."""

import heapq
import json
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from landrace.config import search_settings
from landrace.core.budget import Budget
from landrace.core.errors import InputError
from landrace.core.recipe import Recipe
from landrace.core.specs import ResNetSpec
from landrace.core.state import RunState
from landrace.core.store import Store
from landrace.driver.conduct import SearchSchedule
from landrace.driver.orders import Outcome
from landrace.driver.plan import Planner
from landrace.driver.problem import Problem
from landrace.train.speed import nominal_speed


def planner(images=1034, side=192, workers=2, gpu=False, **changes):
    data = {
        "classes": dict.fromkeys("abc", [images // 3, images // 24, images // 24]),
        "images": images,
    }
    problem = Problem(search_settings(None, changes), data | {"source_side": side, "pictures": "p"})
    return Planner(problem, nominal_speed(gpu), workers, spent_seconds=10)


class Simulation:
    """Stands in for a session. Jobs take `slowness` times what the plan expects."""

    def __init__(self, folder, made, budget, slowness):
        self.state, self.live_epochs, self.spent_seconds = RunState(Store(folder)), {}, 22.0
        self.record("created", settings=made.problem.settings.identity(), data=made.problem.data)
        self.record("started", budget=vars(budget), extends=False, threads=1)
        plan = made.plan(budget)
        schedule, out = SearchSchedule(self, made, plan, False), []
        while True:
            while len(out) < made.workers and (order := schedule.next()):
                done, epoch = (
                    self.state.trainings[order.id].epochs,
                    slowness * made.epoch_seconds(order.recipe),
                )
                stop = min(order.stop, done + max(1, int(min(order.seconds, 1e9) / epoch)))
                heapq.heappush(
                    out,
                    (self.spent_seconds + 1 + (stop - done) * epoch, order.id, order, stop, epoch),
                )
            if not out:
                return
            self.spent_seconds, _, order, stop, epoch = heapq.heappop(out)
            # Larger is better, which is what tempts a search to overspend.
            final = 1 - 0.3 / (1 + epoch) + Random(order.id).gauss(0, 0.02)
            history = [
                {"val_macro_f1": final - 0.1 / (e + 1), "val_loss": 1, "seconds": epoch}
                for e in range(stop)
            ]
            schedule.finish(order, Outcome(history, test={"accuracy": 1}))

    def record(self, kind, **fields):
        self.state.apply(
            json.loads(json.dumps({"kind": kind, "time": 0, "spent": self.spent_seconds, **fields}))
        )


@settings(max_examples=12)
@given(
    st.sampled_from([240, 900, 2400]), st.sampled_from([1, 2, 4]), st.sampled_from([0.5, 1, 1.6])
)
def test_a_time_budget_is_kept_and_used(tmp_path_factory, seconds, workers, slowness):
    run = Simulation(
        tmp_path_factory.mktemp("run"),
        planner(workers=workers),
        Budget(seconds, "seconds"),
        slowness,
    )
    assert 0.65 * seconds < run.spent_seconds < seconds
    assert [c.finished and bool(c.test) for c in run.state.champions.values()] == [True, True]
    if seconds >= 900 and workers >= 2:
        assert len(run.state.with_role("candidate")) >= 16


def test_a_plan_grows_with_its_budget_and_machine():
    laptop = planner().plan(Budget.parse("5m"))
    night = planner(54_000, 256, workers=8, gpu=True).plan(Budget.parse("10h"))
    assert laptop.epochs < 6 < 15 < night.epochs
    assert not laptop.references and night.references == {"resnet197": 224, "pddnet": 224}
    assert max(laptop.image_sizes) <= 192 and max(night.image_sizes) == 256
    assert set(laptop.families) == set(night.families) == {"resnet", "pddnet"}


def test_fine_tuning_gives_up_epochs_before_pixels_and_training_from_scratch_does_not():
    made = planner()
    budget = Budget(30 * made.epoch_seconds(Recipe(ResNetSpec(), image_size=192)), "seconds")
    tuned, scratch = made.plan(budget), planner(pretrained=False).plan(budget)
    assert tuned.rungs == (1, 4)
    assert scratch.epochs > tuned.epochs
    assert {genome["image_size"] for genome in tuned.known} == {192}
    assert "bottleneck" in {genome.get("block") for genome in tuned.known}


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
        planner(with_papers=True).plan(Budget.parse(b)).references["resnet197"]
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
    known = [genome for genome in made.plan(Budget.parse("15m")).known if "block" in genome]
    assert known and all(g["resnet_width"] == 1 and g["max_width"] >= 128 for g in known)
    assert not any(made.problem.broken_limit(made.problem.recipe(genome)) for genome in known)


def test_a_timm_model_can_be_a_family(tmp_path):
    run = Simulation(
        tmp_path, planner(family=["resnet", "mobilenetv2_100"]), Budget.parse("60epochs"), 1
    )
    assert set(run.state.champions) == {"resnet", "mobilenetv2_100"}
    assert run.state.spent_epochs <= 60
