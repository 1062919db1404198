"""How many candidates share a GPU. Timing them side by side is tested with the training loop."""

from contextlib import ExitStack

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from landrace.config import Operation
from landrace.execution import pool as pools
from landrace.planning.gpu_sharing import best_count, shared_planner
from landrace.recipes.presets import YARDSTICK
from landrace.util.units import Budget
from tests.support.simulation import planner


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


def test_the_plan_and_the_pool_follow_the_timing(two_gpus):
    pool, alone, budget = two_gpus(), planner(gpu=True), Budget.parse("1h")
    terms = (alone, alone.plan(budget), budget, pool.most_workers_per_gpu())
    shared = shared_planner(*terms, lambda recipe, counts: {1: 2.0, 2: 2.5, 4: 4.8})
    assert shared.estimator.epoch_seconds(YARDSTICK) > alone.estimator.epoch_seconds(YARDSTICK)
    pool.share_gpus(shared.workers // alone.workers)
    assert (pool.workers, pool.bundle["GPU"]) == (shared.workers, 0.5) == (4, 0.5)
    assert shared_planner(*terms, lambda recipe, counts: {1: 2.0, 2: 3.9, 4: 7.9}) is None


def test_nothing_is_timed_under_given_workers_or_a_short_budget(two_gpus):
    alone = planner(gpu=True)
    for pool, budget in (
        (two_gpus(workers=2), Budget.parse("1h")),
        (two_gpus(), Budget.parse("3m")),
    ):
        most = pool.most_workers_per_gpu()
        assert shared_planner(alone, alone.plan(budget), budget, most, pytest.fail) is None


def test_a_resumed_search_shares_no_more_than_its_new_machine_allows(two_gpus):
    for pool, workers in ((two_gpus(gpus=0), 8), (two_gpus(workers=3), 3), (two_gpus(), 8)):
        pool.share_gpus(8)
        assert pool.workers == workers
