"""How long a recipe's work will take on one worker."""

from dataclasses import dataclass
from functools import cached_property

from landrace.models.cost import cost_of
from landrace.models.speed import epoch_seconds, setup_seconds
from landrace.planning import constants
from landrace.recipes.recipe import Recipe
from landrace.runs.plan import Speed
from landrace.runs.records import DataSummary, SplitCounts


@dataclass(frozen=True)
class Estimator:
    """Seconds, on this data and at this speed."""

    data: DataSummary
    speed: Speed

    @cached_property
    def _images(self) -> SplitCounts:
        return self.data.totals

    def epoch_seconds(self, recipe: Recipe) -> float:
        images, classes = self._images, len(self.data.classes)
        return epoch_seconds(self.speed, recipe, classes, images.train, images.validation)

    def setup_seconds(self, recipe: Recipe) -> float:
        return setup_seconds(self.speed, recipe, len(self.data.classes))

    def training_seconds(self, recipe: Recipe, epochs: int) -> float:
        return epochs * self.epoch_seconds(recipe) + self.setup_seconds(recipe)

    def closing_seconds(self, recipes: list[Recipe]) -> float:
        """To test these, put them in MLflow, write the report and stop Ray."""
        # A forward pass in float32 takes about as long as a training step in half precision.
        share = self._images.test / self._images.train
        tests = sum(constants.TEST_SETUP_SECONDS + share * self.epoch_seconds(r) for r in recipes)
        parameters = sum(cost_of(recipe, len(self.data.classes)).parameters for recipe in recipes)
        return (
            constants.CLOSING_SECONDS + tests + parameters / constants.COPIED_PARAMETERS_PER_SECOND
        )
