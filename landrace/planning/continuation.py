"""How long a search trains each network of the model that it continues from."""

from collections.abc import Iterator
from dataclasses import replace

from landrace.planning import constants
from landrace.planning.estimates import Estimator
from landrace.planning.problem import Problem
from landrace.planning.room import Room
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EarlierModel


class ContinuationPlanner:
    """Fits those trainings to a budget and to the user's limits."""

    def __init__(
        self, earlier: EarlierModel | None, problem: Problem, estimator: Estimator
    ) -> None:
        self._problem, self._estimator = problem, estimator
        # A probe has no weights of its own but a head, which the screening fits again.
        self._networks = [
            replace(
                problem.with_settings(old.unfrozen),
                pretrained=old.pretrained,
                frozen_stages=old.frozen_stages,
                views=old.views,
                crop=old.crop,
                starts_from=name,
                searched_on=problem.data.pictures,
                threads=None,
                micro_batches=1,
            )
            for name, old in (earlier.networks if earlier else {}).items()
            if not old.network.is_probe
        ]

    def _epochs_within(self, recipe: Recipe, room: Room) -> int:
        amount = min(
            constants.CONTINUED_SHARE * room.total / len(self._networks),
            constants.LONGEST_CONTINUED_SHARE * room.wall,
        )
        if not room.timed:
            return int(amount)
        amount -= self._estimator.setup_seconds(recipe)
        amount -= self._estimator.features_seconds(recipe)
        amount -= self._estimator.teacher_seconds(recipe)
        return int(amount / self._estimator.epoch_seconds(recipe))

    def recipes(self, room: Room, planned_epochs: int) -> Iterator[Recipe]:
        """Each for its own epochs or the plan's, whichever are more, as far as they fit."""
        for recipe in filter(self._problem.within_limits, self._networks):
            wanted = self._problem.settings.epochs or max(recipe.epochs, planned_epochs)
            if (epochs := min(wanted, self._epochs_within(recipe, room))) > 0:
                yield replace(recipe, epochs=epochs)

    def left_out(self, continued: list[Recipe]) -> Iterator[str]:
        for recipe in self._networks:
            if recipe.starts_from not in {each.starts_from for each in continued}:
                within = self._problem.within_limits(recipe)
                cause = "the budget is too short for it" if within else "it is over the limits"
                yield f"Left out: the earlier model's {recipe.network.label}, as {cause}."
