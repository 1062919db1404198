"""The phase that fits probes on each backbone's frozen features, and what they tell."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from landrace.planning import constants
from landrace.planning.problem import Problem
from landrace.recipes.recipe import Recipe
from landrace.runs.records import Origin
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.train.tasks import Task


def probes_of(state: RunState) -> list[Training]:
    return [candidate for candidate in state.candidates if candidate.origin is Origin.SCREENING]


def share_a_pass(one: Recipe, other: Recipe) -> bool:
    """Whether they are one model on the same images."""
    return (one.network.weights, one.image_size) == (other.network.weights, other.image_size)


def screening_is_over(state: RunState) -> bool:
    probes = probes_of(state)
    return len(probes) == len(state.plan.probes) and not any(p.running_to for p in probes)


def probe_loss(probe: Training, state: RunState) -> float:
    """Its log loss over the cross-validated training images and the validation images together."""
    epoch, images = probe.history[-1], state.head.data.totals
    train = min(images.train, probe.recipe.max_images or images.train)
    total = train * (epoch.cv_loss or 0) + images.validation * epoch.val_loss
    return total / (train + images.validation)


def best_probes(state: RunState) -> list[Training]:
    """The best of each backbone, the best first."""
    best: dict[str, Training] = {}
    for probe in sorted(
        (p for p in probes_of(state) if p.has_score), key=partial(probe_loss, state=state)
    ):
        best.setdefault(probe.recipe.network.weights, probe)
    return list(best.values())


def fine_tuning_starts(state: RunState) -> list[Training]:
    """For each backbone, the best first, its deepest probe that is about as good as any."""
    starts = []
    for best in best_probes(state):
        most = constants.AS_GOOD * probe_loss(best, state)
        same = (p for p in probes_of(state) if p.genes["backbone"] == best.genes["backbone"])
        as_good = (probe for probe in same if probe.has_score and probe_loss(probe, state) <= most)
        starts.append(max(as_good, key=lambda probe: probe.genes["kept_fraction"]))
    return starts


def can_still_win(family: str, state: RunState) -> bool:
    """Whether a family has a finished leader that is not far behind the best candidate."""
    losses = {c: c.history[-1].val_loss for c in state.candidates if c.finished and c.has_score}
    leader = state.leaders.get(family)
    return leader in losses and losses[leader] <= constants.FAR_BEHIND * min(losses.values())


def promising_models(state: RunState) -> set[str]:
    """The backbones whose probes are not far behind the best."""
    losses = {
        probe.recipe.network.weights: probe_loss(probe, state) for probe in best_probes(state)
    }
    return {
        model
        for model, loss in losses.items()
        if loss <= constants.FAR_BEHIND * min(losses.values())
    }


def likely_members(state: RunState) -> list[Recipe]:
    """Networks as costly to test as those that will be fine-tuned."""
    deepest = {probe.recipe.network.weights: probe for probe in reversed(probes_of(state))}
    over = screening_is_over(state)
    ranked = best_probes(state) if over else sorted(deepest.values(), key=lambda probe: -probe.macs)
    return [deepest[p.recipe.network.weights].recipe for p in ranked[: constants.FINE_TUNED_MODELS]]


class ScreeningPhase(Phase):
    """A model's first probe of a size makes its pass, and its others take seconds."""

    def __init__(self, jobs: Jobs, problem: Problem) -> None:
        super().__init__(jobs)
        self._problem = problem

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        plan = self.state.plan
        for genome in () if self.state.evolution_closed else plan.probes:
            recipe = replace(self._problem.recipe(genome), max_images=plan.screened_images)
            same_pass = (p for p in probes_of(self.state) if share_a_pass(p.recipe, recipe))
            if any(probe.genes == genome or probe.running_to for probe in same_pass):
                continue
            if task := self.jobs.start_candidate(recipe, 1, Origin.SCREENING, genome):
                return task
        return None
