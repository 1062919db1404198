"""How many candidates share a GPU. The rehearsal itself is tested with the training loop."""

from contextlib import ExitStack

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from landrace.config import Operation, search_settings
from landrace.core.budget import Budget
from landrace.core.recipe import Recipe
from landrace.core.specs import ResNetSpec
from landrace.driver import pool as pools
from landrace.driver.plan import Planner
from landrace.driver.problem import Problem
from landrace.driver.sharing import best_count, shared_planner
from landrace.train.speed import nominal_speed

SMALL = Recipe(ResNetSpec(depths=(1, 1, 1, 1), width=0.125), image_size=32, batch_size=8)


def gpu_planner():
    """For two GPUs and a dataset of beans' size."""
    data = {"classes": dict.fromkeys("abc", [344, 43, 43]), "images": 1034, "source_side": 192}
    problem = Problem(search_settings(None, {}), data | {"pictures": "p"})
    return Planner(problem, nominal_speed(True), 2, spent_seconds=10)


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(pools, "cores", lambda: 16)
    monkeypatch.setattr(pools, "free_memory", lambda: 64e9)
    return lambda **options: pools.LocalPool(ExitStack(), Operation(**options))


@given(st.dictionaries(st.sampled_from([2, 4]), st.floats(0.5, 8)))
def test_a_gpu_is_shared_only_for_a_clear_gain(more):
    seconds = {1: 1.0} | more
    count = best_count(seconds)
    assert count == 1 or count / seconds[count] >= 1.2
    assert all(n / seconds[n] <= 1.2 * count / seconds[count] for n in seconds)


def test_the_plan_and_the_pool_follow_the_rehearsal(two_gpus):
    pool, alone, budget = two_gpus(), gpu_planner(), Budget.parse("1h")
    pool.call = lambda *arguments: {1: 2.0, 2: 2.5, 4: 4.8}
    plan = alone.plan(budget)
    shared = shared_planner(alone, plan, pool, budget)
    assert shared.epoch_seconds(SMALL) > alone.epoch_seconds(SMALL)
    pool.share(shared.workers // alone.workers)
    assert (pool.workers, pool.bundle["GPU"]) == (shared.workers, 0.5) == (4, 0.5)

    pool = two_gpus()
    pool.call = lambda *arguments: {1: 2.0, 2: 3.9, 4: 7.9}
    assert shared_planner(alone, plan, pool, budget) is None


def test_nothing_is_rehearsed_under_given_workers_or_a_short_budget(two_gpus):
    alone = gpu_planner()
    for pool, budget in ((two_gpus(workers=2), "1h"), (two_gpus(), "3m")):
        pool.call = pytest.fail
        budget = Budget.parse(budget)
        assert shared_planner(alone, alone.plan(budget), pool, budget) is None


def test_a_resumed_search_shares_no_more_than_its_new_machine_allows(two_gpus):
    for pool, workers in ((two_gpus(gpus=0), 8), (two_gpus(workers=3), 3), (two_gpus(), 8)):
        pool.share(8)
        assert pool.workers == workers
