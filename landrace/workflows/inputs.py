"""Get a run's inputs ready: weights, the image cache, and what the run keeps of its data."""

import io
import math
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from landrace.data.cache import Rows
from landrace.data.contact_sheet import copies_sheet
from landrace.data.dataset import Dataset
from landrace.data.sources.listing import SPLITS, VALIDATION
from landrace.execution.pool import Pool
from landrace.models.weights import find_weights
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EARLIER_WEIGHTS
from landrace.runs.layout import COPIES_PICTURE, VALIDATION_SAMPLE
from landrace.runs.state import RunState
from landrace.train.tasks import SharedFile, WorkerContext
from landrace.util.cache_folder import cache_folder
from landrace.util.files import in_units
from landrace.util.store import Store
from landrace.workflows.observer import Observer

_SAMPLE_IMAGES, _SAMPLE_BYTES = 500, 40e6


class Needs(NamedTuple):
    """The image shapes and the pretrained weights that a run's tasks may use."""

    image_shapes: set[Shape]
    weights: set[str]

    @classmethod
    def of(cls, recipes: Collection[Recipe]) -> "Needs":
        recipes = [member for recipe in recipes for member in recipe.networks]
        weights = {r.network.weights for r in recipes if r.pretrained and not r.starts_from}
        weights = weights.union(*(recipe.teachers for recipe in recipes))
        return cls({recipe.image_shape for recipe in recipes}, weights)


def _keep_record(store: Store, dataset: Dataset, cache: Path, validation: Rows) -> None:
    """What `export` and `report` need, so that they work without the data."""
    if not store.exists(VALIDATION_SAMPLE):
        pixels = np.load(cache, mmap_mode="r")
        count, file = int(min(_SAMPLE_IMAGES, _SAMPLE_BYTES / pixels[0].nbytes)), io.BytesIO()
        np.savez(file, pixels=pixels[validation.rows[:count]], labels=validation.labels[:count])
        if sheet := copies_sheet(dataset, most=12):
            store.write(COPIES_PICTURE, sheet)
        store.write(VALIDATION_SAMPLE, file.getvalue())


def fetch_weights(names: Iterable[str]) -> dict[str, SharedFile]:
    """Pretrained weights by name, downloaded if this machine lacks them."""
    paths = {name: find_weights(name) for name in sorted(set(names))}
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    return {n: SharedFile(p, f"{n}-{sizes[n]}.safetensors", sizes[n]) for n, p in paths.items()}


def _earlier_weights(store: Store, name: str) -> SharedFile:
    path = cache_folder("fetched") / f"{name}.safetensors"
    if not path.exists():
        store.download(EARLIER_WEIGHTS, path)
    return SharedFile(path, path.name, path.stat().st_size)


def prepare_context(
    state: RunState, pool: Pool, folds: Sequence[Dataset], needs: Needs, observer: Observer
) -> WorkerContext:
    """Cache the images, and gather all that the workers need."""
    earlier = state.head.earlier
    shapes = needs.image_shapes | ({earlier.recipe.image_shape} if earlier else set())
    paths = folds[0].cache(shapes, observer.progress)
    images = {shape: SharedFile(p, p.name, p.stat().st_size) for shape, p in paths.items()}
    size, largest = sum(file.size for file in images.values()), paths[max(paths, key=math.prod)]
    observer.say(f"Cache: {in_units(size)} in {largest.parent}.")
    parts = [{split: fold.rows(split, state.classes) for split in SPLITS} for fold in folds]
    _keep_record(state.store, folds[0], largest, parts[0][VALIDATION])
    weights = fetch_weights(needs.weights)
    if earlier:
        weights[earlier.name] = _earlier_weights(state.store, earlier.name)
    return WorkerContext(
        str(state.store), state.classes, parts, images, weights, pool.gpu, pool.threads, earlier
    )
