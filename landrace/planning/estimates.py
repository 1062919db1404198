"""How long a recipe's work will take on one worker."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from landrace.models.cost import cost_of
from landrace.models.speed import FORWARD_SHARE, epoch_seconds, setup_seconds, step_terms
from landrace.planning import constants
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.presets import YARDSTICK
from landrace.recipes.recipe import Recipe
from landrace.runs.plan import Speed
from landrace.runs.predictions import FEATURE_IMAGES
from landrace.runs.records import DataSummary, SplitCounts


@dataclass(frozen=True)
class Estimator:
    """Seconds, on this data and at this speed."""

    data: DataSummary
    speed: Speed

    @cached_property
    def _images(self) -> SplitCounts:
        return self.data.totals

    def forward_seconds(self, recipe: Recipe) -> float:
        """For one image, without gradients."""
        if isinstance(spec := recipe.network, BackboneSpec):
            yardstick = replace(
                YARDSTICK, image_size=recipe.image_size, aspect_ratio=recipe.aspect_ratio
            )
            units = spec.backbone.forward_units * spec.kept_blocks / spec.backbone.blocks
            return units * self.forward_seconds(yardstick)
        return self._forward_share(recipe.unfrozen)

    def _forward_share(self, recipe: Recipe) -> float:
        """Of the layers that a step runs."""
        batch_size = 16
        terms = step_terms(recipe, len(self.data.classes), batch_size)
        # The last two terms are the optimizer's and the overhead of each layer.
        return FORWARD_SHARE * float(np.dot(self.speed.step[:-2], terms[:-2])) / batch_size

    def _training_images(self, recipe: Recipe) -> int:
        return min(self._images.train, recipe.max_images or self._images.train)

    def features_seconds(self, recipe: Recipe) -> float:
        """For the pass that stores its frozen layers' outputs, if it makes one."""
        train, validation = self._training_images(recipe), self._images.validation
        if recipe.views:
            later = self._forward_share(replace(recipe, crop=1.0))
            return (self.forward_seconds(recipe) - later) * (recipe.views * train + validation)
        return self.forward_seconds(recipe) * (train + validation) * recipe.family.screened

    def teacher_seconds(self, recipe: Recipe) -> float:
        """For its teacher's pass over the training images, if it has a teacher."""
        if not recipe.teacher_weight:
            return 0.0
        return self.forward_seconds(recipe.teacher_recipe) * self._training_images(recipe)

    def epoch_seconds(self, recipe: Recipe) -> float:
        train, validation = self._training_images(recipe), self._images.validation
        if not isinstance(spec := recipe.network, BackboneSpec):
            return epoch_seconds(self.speed, recipe, len(self.data.classes), train, validation)
        if spec.is_probe:
            return self.features_seconds(recipe)
        # The blocks of one model cost about the same.
        block = self.forward_seconds(recipe) / spec.kept_blocks
        cached = 0 if recipe.augmentation else spec.cached_depth
        step = sum(
            (spec.backbone.training_passes if depth > spec.frozen_blocks else 1)
            * (1 - spec.patch_dropout if depth > spec.blocks_with_all_patches else 1)
            for depth in range(cached + 1, spec.kept_blocks + 1)
        )
        return block * (train * step + validation * (spec.kept_blocks - cached))

    def setup_seconds(self, recipe: Recipe) -> float:
        if recipe.family.screened:
            return constants.BACKBONE_SETUP_SECONDS
        return setup_seconds(self.speed, recipe, len(self.data.classes))

    def training_seconds(self, recipe: Recipe, epochs: int) -> float:
        return epochs * self.epoch_seconds(recipe) + self.setup_seconds(recipe)

    def test_seconds(self, recipe: Recipe) -> float:
        """A GPU tests in float32. A CPU does so only for the close calls, about one in twenty."""
        passes = 1.2 if self.speed.device == "cpu" else 3
        images = passes * self._images.test + min(self._images.validation, FEATURE_IMAGES)
        return constants.TEST_SETUP_SECONDS + images * self.forward_seconds(recipe)

    def ending_seconds(self, recipes: Iterable[Recipe]) -> float:
        """To put these in MLflow, write the report and stop Ray."""
        parameters = sum(cost_of(recipe, len(self.data.classes)).parameters for recipe in recipes)
        return constants.CLOSING_SECONDS + parameters / constants.COPIED_PARAMETERS_PER_SECOND
