"""The phase that gives the leaders most of the budget, as longer and deeper trainings."""

import math
from collections import Counter
from collections.abc import Callable

from landrace.planning import constants
from landrace.planning.fine_tuning import best_fine_tune, fine_tuning_options, with_teacher
from landrace.planning.problem import Problem
from landrace.recipes.genes import Genome
from landrace.recipes.recipe import Recipe
from landrace.runs.records import Origin
from landrace.runs.training import Training
from landrace.scheduling.budget import BudgetTracker, TimeTracker
from landrace.scheduling.evidence import Evidence
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.leaders import Leaders, leaders_of
from landrace.scheduling.phase import Phase
from landrace.scheduling.screening import (
    probes_of,
    promising_models,
    screening_is_over,
    share_a_pass,
)
from landrace.search.space import Space
from landrace.train.tasks import Task


class FineTuningPhase(Phase):
    """Each fine-tune is sized to the time that is left when a worker is free for it."""

    def __init__(
        self,
        jobs: Jobs,
        problem: Problem,
        budget: BudgetTracker,
        evidence: Evidence,
        closing: Callable[[], float],
    ) -> None:
        """`closing` is the reserve of the phases after it."""
        super().__init__(jobs)
        self._problem, self._budget = problem, budget
        self._evidence, self._closing = evidence, closing
        self._timed = isinstance(budget, TimeTracker)
        self._space = Space(self.state.plan.space)

    def _untried(self, leaders: Leaders) -> list[Training]:
        begun = Counter(training.recipe.network.weights for training in self.state.fine_tunes)
        untried = []
        for leader in leaders.candidates:
            begun[weights := leader.recipe.network.weights] -= 1
            untried += [leader] * (begun[weights] < 0)
        return untried

    def _waiting(self, leaders: Leaders) -> list[Training]:
        """The leaders that time is kept for. Other promising ones get what these leave."""
        return self._untried(leaders)[
            : max(0, constants.FINE_TUNED_MODELS - len(self.state.fine_tunes))
        ]

    def _awaits_evolution(self) -> bool:
        """Whether a job that is out may yet change what should be fine-tuned."""
        out = [c for c in self.state.candidates if c.running_to and c.evolved]
        if not self._timed:
            # It may come back as a leader, and need more of the same epochs.
            return any(candidate.running_to != candidate.recipe.epochs for candidate in out)
        # The first network that trains all its layers tells whether the probes mislead.
        first = next((candidate for candidate in self.state.candidates if candidate.evolved), None)
        return self.state.plan.is_short and first in out

    def _cost(self, recipe: Recipe) -> float:
        cost, plan = self._budget.cost(recipe, recipe.epochs), self.state.plan
        cost += self._budget.teacher_cost(recipe)
        passes = (probe.recipe for probe in probes_of(self.state) if probe.has_score)
        screened = not plan.screened_images and any(share_a_pass(each, recipe) for each in passes)
        return cost + (
            self._budget.features_cost(recipe) if recipe.family.screened and not screened else 0
        )

    def _fitted(
        self, leader: Training, leaders: Leaders, room: float
    ) -> tuple[Genome, Recipe] | None:
        plan, budget = self.state.plan, self._budget
        # Nothing else bounds a network under an epoch budget.
        limit = math.inf if self._timed else constants.CPU_BACKBONE_UNITS * plan.epoch_limit

        def fits(recipe: Recipe) -> bool:
            quick = self._cost(recipe) <= room and budget.epoch_seconds(recipe) <= limit
            return quick and not self.jobs.known_too_slow(recipe)

        options = fine_tuning_options(
            leader.genes, leader.recipe, plan.image_sizes, leaders.probes_mislead
        )
        # The size of the first fine-tune is preferred, so that the two can form an ensemble.
        sizes = [training.recipe.image_size for training in self.state.fine_tunes[:1]]
        options.sort(key=lambda option: option.genome["image_size"] in sizes)
        return best_fine_tune(
            with_teacher(options, plan.teacher_weight), self._problem, self._nearest, fits
        )

    def _nearest(self, wanted: Genome) -> Genome:
        """Within the plan's genes, except that evolution's candidates may have had no teacher."""
        return self._space.nearest(wanted) | {
            g: v for g, v in wanted.items() if g == "teacher_weight"
        }

    def reserve(self) -> float:
        """All but evolution's share, or less if the largest fine-tunes cannot use that much."""
        state, budget = self.state, self._budget
        if state.evolution_closed:
            return 0.0
        # Each family's first candidate is trained whatever is reserved.
        share = 0.0 if state.plan.is_short else state.plan.evolution_share
        rest = max(0.0, budget.left() - self._closing() - budget.due_to_evolution(share))
        if not screening_is_over(state):
            return rest
        leaders = leaders_of(state, self._evidence, bool(self._problem.limits))
        possible = [c for c in self._waiting(leaders) if self._fitted(c, leaders, rest)]
        largest = filter(None, (self._fitted(c, leaders, math.inf) for c in possible))
        usable = budget.makespan([self._cost(recipe) for _, recipe in largest])
        return min(rest, budget.reserve_margin * usable)

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        if self.state.evolution_closed or not screening_is_over(self.state):
            return None
        if self._awaits_evolution():
            return None
        leaders = leaders_of(self.state, self._evidence, bool(self._problem.limits))
        trained = {candidate.recipe for candidate in self.state.candidates}
        room, waiting = self._budget.left() - reserved(), self._waiting(leaders)
        turns = max(1, math.ceil(len(waiting) / self._budget.workers))
        # Leaders take turns only if each can do something in its share.
        if all(self._fitted(leader, leaders, room / turns) for leader in waiting):
            room /= turns
        promising = promising_models(self.state)
        for leader in self._untried(leaders):
            if leader not in waiting and leader.recipe.network.weights not in promising:
                continue
            found = self._fitted(leader, leaders, room)
            if not found or found[1] in trained:
                continue
            genome, recipe = found
            if task := self.jobs.start_candidate(
                recipe, recipe.epochs, Origin.FINE_TUNING, genome, [leader.id]
            ):
                return task
            # It measured too slow, so its next option is due.
            return self.next_task(reserved)
        return None
