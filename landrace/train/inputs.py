"""A worker's access to the images and weights that its tasks need."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from landrace.data.cache import Split
from landrace.data.sources.listing import TRAIN
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EarlierModel
from landrace.train.device import release_memory, required_device
from landrace.train.loader import BatchLoader
from landrace.train.shared_files import SharedFile
from landrace.train.tasks import Heartbeat, WorkerContext
from landrace.util.store import Store


def _sample(labels: NDArray[Any], most: int | None) -> NDArray[Any]:
    """The positions of at most `most` images. Small classes keep all of theirs."""
    place_in_class = np.empty(len(labels), int)
    for label in np.unique(labels):
        # Rows are in the order of their pixels' hashes, which is as good as shuffled.
        place_in_class[labels == label] = np.arange((labels == label).sum())
    return np.sort(np.argsort(place_in_class, kind="stable")[:most])


@lru_cache(maxsize=4)
def _cached_loader(
    context: WorkerContext, file: Path, fold: int, split: str, most: int | None, stream: bool
) -> BatchLoader:
    part, device = context.folds[fold][split], required_device(context.gpu)
    kept = _sample(part.labels, most)
    bursts = None if part.bursts is None else part.bursts[kept]
    images = Split(file, part.rows[kept], part.labels[kept], part.groups[kept], bursts)
    return BatchLoader(images, device, False if stream else None)


@dataclass
class Inputs:
    """For one task. Files are fetched on first use, and images stay on the device between tasks."""

    context: WorkerContext
    heartbeat: Heartbeat
    stream_images: bool = False
    """Keep no images on the device, to leave its memory to the network."""

    @property
    def store(self) -> Store:
        return Store(self.context.run)

    @property
    def classes(self) -> int:
        return len(self.context.classes)

    def grades(self, recipe: Recipe) -> list[float] | None:
        return recipe.data.grades(self.context.classes)

    def _fetch(self, file: SharedFile) -> Path:
        with self.heartbeat.while_waiting():
            return file.present() or file.fetch(self.store)

    def loader(self, recipe: Recipe, fold: int, split: str) -> BatchLoader:
        file = self._fetch(self.context.images[recipe.image_shape])
        most = recipe.max_images if split == TRAIN else None
        return _cached_loader(self.context, file, fold, split, most, self.stream_images)

    def weights(self, name: str) -> Path:
        return self._fetch(self.context.weights[name])

    def pretrained_weights(self, recipe: Recipe) -> Path | None:
        if not recipe.pretrained or recipe.starts_from:
            return None
        return self.weights(recipe.network.weights)

    def earlier_model(self) -> tuple[EarlierModel, Path]:
        """The model that the run continues from, and its weights."""
        model = self.context.earlier
        assert model
        return model, self.weights(model.name)

    def free_device(self) -> None:
        """Drop the images of this task and of earlier ones, and stream from now on."""
        self.stream_images = True
        _cached_loader.cache_clear()
        release_memory()
