"""The phase that follows a search's trials, and trains the best of each family in full."""

import math
from collections.abc import Callable
from itertools import chain, zip_longest

from landrace.planning import constants
from landrace.planning.fine_tuning import best_fine_tune, long_training_options, with_teacher
from landrace.planning.problem import Problem
from landrace.recipes.genes import Genome
from landrace.recipes.recipe import Recipe
from landrace.runs.records import Origin
from landrace.runs.training import Training
from landrace.scheduling.budget import BudgetTracker
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.scheduling.trials import trial_seconds
from landrace.train.tasks import Task

# Of a leader's time. A runner-up with less than this could not catch up.
_LEAST_SHARE = 0.5


class LongTrainingPhase(Phase):
    """Each family's best trial goes first, and spare workers take the runners-up."""

    def __init__(
        self,
        jobs: Jobs,
        problem: Problem,
        budget: BudgetTracker,
        closing: Callable[[], float],
    ) -> None:
        """`closing` is the reserve of the phases after it."""
        super().__init__(jobs)
        self._problem, self._budget, self._closing = problem, budget, closing

    def reserve(self) -> float:
        """All but the trials' share. Once one has begun, no later trial could be followed up."""
        state, budget = self.state, self._budget
        if state.fine_tunes:
            return budget.left()
        usable = budget.left() - self._closing()
        return max(0.0, usable - max(self._due_to_trials(usable), self._due_to_starts()))

    def _due_to_trials(self, usable: float) -> float:
        """Their share is of the time for epochs, and not of that for reading, storing or tests."""
        budget = self._budget
        spent = sum(trial_seconds(self.state, budget).values()) / budget.workers
        return self.state.plan.evolution_share * (spent + usable) - spent

    def _due_to_starts(self) -> float:
        """Each kind of network is tried once, however little time there is."""
        plan, budget = self.state.plan, self._budget
        waiting = map(self._problem.recipe, plan.starting_genomes[len(self.state.candidates) :])
        return budget.reserve_margin * sum(budget.cost(recipe, plan.epochs) for recipe in waiting)

    def _fitted(
        self, trial: Training, others: list[Recipe], turns: int
    ) -> tuple[Genome, Recipe] | None:
        """Its best training that leaves time for it and the `others` to be tested."""
        budget = self._budget
        stored, estimate = budget.features_cost(trial.recipe), budget.estimator.epoch_seconds
        # Its own speed, since that of the family's other trials may be far from it.
        slowness = constants.ESTIMATE_MARGIN * trial.history[-1].seconds / estimate(trial.recipe)

        def fits(recipe: Recipe) -> bool:
            cost = slowness * budget.estimator.training_seconds(recipe, recipe.epochs)
            cost += budget.features_cost(recipe) - stored + budget.teacher_cost(recipe)
            quick = turns * cost <= budget.left() - budget.closing_cost([recipe, *others])
            return quick and not self.jobs.known_too_slow(recipe)

        plan = self.state.plan
        # Where the frozen stages lost to a network that trains them, a teacher gained nothing.
        weight = plan.teacher_weight * bool(trial.recipe.views or self._problem.limits)
        options = with_teacher(long_training_options(trial.genes, plan.space), weight)
        return best_fine_tune(options, self._problem, dict, fits)

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        state, budget = self.state, self._budget
        begun = [training for training in state.fine_tunes if not training.failure]
        if state.evolution_closed:
            return None
        trials = [candidate for candidate in state.ranked() if candidate.is_trial]
        ranked = {t.family: [own for own in trials if own.family == t.family] for t in trials}
        reported = {family: own[0].recipe for family, own in ranked.items()}
        reported |= {training.family: training.recipe for training in reversed(begun)}
        waiting = ranked.keys() - {training.family for training in begun}
        undecided = {c.family for c in state.candidates if c.evolved and c.running_to}
        usual = (1 - state.plan.evolution_share) * budget.amount - self._closing()
        if not waiting and budget.left() - self._closing() < _LEAST_SHARE * usual:
            return None
        followed = {training.parents[0] for training in state.fine_tunes}
        turns = max(1, math.ceil(len(waiting) / budget.workers))
        for trial in filter(None, chain.from_iterable(zip_longest(*ranked.values()))):
            family = trial.family
            if trial.id in followed or family in undecided or (waiting and family not in waiting):
                continue
            others = [recipe for other, recipe in reported.items() if other != family]
            found = self._fitted(trial, others, turns)
            if not found or found[1] in {candidate.recipe for candidate in state.candidates}:
                continue
            genome, recipe = found
            if task := self.jobs.start_candidate(
                recipe, recipe.epochs, Origin.FINE_TUNING, genome, [trial.id]
            ):
                return task
            # It measured too slow, so a smaller option is due.
            return self.next_task(reserved)
        return None
