"""Decide how many candidates share each GPU. A short job leaves one idle while it starts up."""

from collections.abc import Mapping
from dataclasses import replace

from landrace.core.budget import Budget
from landrace.driver.plan import Plan, Planner
from landrace.driver.pool import Pool

COUNTS = (1, 2, 4)
LEAST_GAIN = 1.2
_MOST_OF_BUDGET = 0.1
_PROCESS_START_SECONDS = 10


def best_count(seconds: Mapping[int, float]) -> int:
    """Given how long each count of jobs takes side by side. More must clearly raise the total."""
    best = 1
    for count in sorted(seconds):
        if count / seconds[count] >= LEAST_GAIN * best / seconds[best]:
            best = count
    return best


def shared_planner(planner: Planner, plan: Plan, pool: Pool, budget: Budget) -> Planner | None:
    """A planner for more and slower workers, if a rehearsal shows that they do more in total."""
    problem, most = planner.problem, pool.most_sharers()
    counts = [count for count in COUNTS if count <= most]
    if len(counts) < 2:
        return None
    # The dearest known recipe gains least from sharing, and needs the most memory.
    known = (problem.recipe(genome, plan.rungs[0]) for genome in plan.known)
    recipe = max(known, key=planner.epoch_seconds)
    job = planner.training_seconds(recipe, recipe.epochs)
    price = sum(_PROCESS_START_SECONDS + count * job for count in counts)
    if price > _MOST_OF_BUDGET * budget.amount:
        return None
    from landrace.train.rehearsal import rehearse

    # The rate changes no timing, and one this low cannot diverge on noise.
    recipe = replace(recipe, learning_rate=1e-9)
    seconds = pool.call(rehearse, recipe, problem.classes, problem.counts[:2], counts, pool.gpu)
    if (count := best_count(seconds)) == 1:
        return None
    speed = planner.speed.slower(seconds[count] / seconds[1])
    return replace(planner, speed=speed, workers=planner.workers * count)
