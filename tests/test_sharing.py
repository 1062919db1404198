"""How many candidates share a GPU. Rehearsals run on the CPU, and on CUDA where there is one."""

from contextlib import ExitStack
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from landrace.config import Operation
from landrace.core.budget import Budget
from landrace.driver import pool as pools
from landrace.driver.sharing import best_count, shared_planner
from landrace.train.rehearsal import rehearse
from tests.test_plan import planner
from tests.test_training import SMALL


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
    pool, alone, budget = two_gpus(), planner(gpu=True), Budget.parse("1h")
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
    alone = planner(gpu=True)
    for pool, budget in ((two_gpus(workers=2), "1h"), (two_gpus(), "3m")):
        pool.call = pytest.fail
        budget = Budget.parse(budget)
        assert shared_planner(alone, alone.plan(budget), pool, budget) is None


def test_a_resumed_search_shares_no_more_than_its_new_machine_allows(two_gpus):
    for pool, workers in ((two_gpus(gpus=0), 8), (two_gpus(workers=3), 3), (two_gpus(), 8)):
        pool.share(8)
        assert pool.workers == workers


def test_a_rehearsal_times_each_count_of_jobs():
    seconds = rehearse(replace(SMALL, epochs=1), 3, [40, 8], [1, 2], torch.cuda.is_available())
    assert list(seconds) == [1, 2] and min(seconds.values()) > 0
