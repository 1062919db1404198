"""Decide how many candidates share each GPU. A short job leaves one idle while it starts up."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from landrace.planning import constants
from landrace.planning.planner import Planner
from landrace.recipes.recipe import Recipe
from landrace.runs.plan import Plan
from landrace.util.units import Budget

TimeJobs = Callable[[Recipe, list[int]], Mapping[int, float]]
"""Gives the seconds that each count of a recipe's jobs takes side by side on one GPU."""


def best_count(seconds: Mapping[int, float]) -> int:
    """Given how long each count of jobs takes side by side. More must clearly raise the total."""
    best = 1
    for count in sorted(seconds):
        if count / seconds[count] >= constants.LEAST_SHARING_GAIN * best / seconds[best]:
            best = count
    return best


def shared_planner(
    planner: Planner, plan: Plan, budget: Budget, most_per_gpu: int, time_jobs: TimeJobs
) -> Planner | None:
    """A planner for more and slower workers, if timing shows that they do more in total."""
    counts = [count for count in constants.WORKERS_PER_GPU if count <= most_per_gpu]
    # Backbones' long fine-tunes fill a GPU by themselves.
    if len(counts) < 2 or plan.probes:
        return None
    # The dearest starting recipe gains least from sharing, and needs the most memory.
    recipes = (planner.problem.recipe(genome, plan.rungs[0]) for genome in plan.starting_genomes)
    recipe = max(recipes, key=planner.estimator.epoch_seconds)
    job = planner.estimator.training_seconds(recipe, recipe.epochs)
    trial = sum(constants.PROCESS_START_SECONDS + count * job for count in counts)
    if trial > constants.SHARING_TRIAL_SHARE * budget.amount:
        return None
    # The rate changes no timing, and one this low cannot diverge on noise.
    seconds = time_jobs(replace(recipe, learning_rate=1e-9), counts)
    if (count := best_count(seconds)) == 1:
        return None
    speed = planner.speed.slower(seconds[count] / seconds[1])
    return replace(planner, speed=speed, workers=planner.workers * count)
