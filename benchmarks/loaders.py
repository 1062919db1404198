"""Load a dataset into the training loop without a driver."""

from functools import cache

from benchmarks.common import data_folder
from landrace.data.cache import Split
from landrace.data.dataset import Dataset
from landrace.data.loading import load_dataset
from landrace.models.weights import find_weights
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions, Recipe
from landrace.train.backbone import BackboneTrainer
from landrace.train.device import best_device
from landrace.train.loader import BatchLoader
from landrace.train.loop import Trainer


@cache
def beans() -> Dataset:
    return load_dataset(str(data_folder() / "beans"), DataOptions())


def loader_of(dataset: Dataset, split: str, shape: Shape, device) -> BatchLoader:
    """One split's cached images."""
    part = dataset.rows(split, dataset.classes)
    return BatchLoader(
        Split(dataset.cache([shape])[shape], part.rows, part.labels, part.groups), device
    )


def trainer_on(dataset: Dataset, recipe: Recipe) -> Trainer:
    """A trainer on the best device, started from pretrained weights."""
    shape, device = recipe.image_shape, best_device()
    loaders = (loader_of(dataset, part, shape, device) for part in ("train", "validation"))
    kind = BackboneTrainer if recipe.family.screened else Trainer
    trainer = kind(recipe, len(dataset.classes), *loaders, find_weights(recipe.network.weights))
    trainer.prepare(fresh=True)
    return trainer
