"""BatchLoader a dataset to the training loop without a driver."""

from functools import cache

from benchmarks.common import data_folder
from landrace.data.cache import Split
from landrace.data.dataset import Dataset, load_dataset
from landrace.models.weights import find_weights
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions, Recipe
from landrace.train.device import best_device
from landrace.train.loader import BatchLoader
from landrace.train.loop import Trainer


@cache
def beans() -> Dataset:
    return load_dataset(str(data_folder() / "beans"), DataOptions())


def loader_of(dataset: Dataset, split: str, size: int, device) -> BatchLoader:
    """One split's cached images at `size` px."""
    part = dataset.rows(split, dataset.classes)
    return BatchLoader(
        Split(dataset.cache([Shape(size, size)])[Shape(size, size)], part.rows, part.labels), device
    )


def trainer_on(dataset: Dataset, recipe: Recipe) -> Trainer:
    """A trainer on the best device, started from ImageNet weights."""
    size, device = recipe.image_size, best_device()
    loaders = (loader_of(dataset, part, size, device) for part in ("train", "validation"))
    return Trainer(recipe, len(dataset.classes), *loaders, find_weights(recipe.network.weights))
