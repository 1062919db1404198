"""Get a run's inputs ready: weights, the image cache, and what the run keeps of its data."""

import io
import math
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from landrace.data.cache import Rows, build_cache, cache_bytes, cache_paths
from landrace.data.contact_sheet import copies_sheet
from landrace.data.dataset import Dataset
from landrace.data.packed import pack_images, packed_bytes
from landrace.data.sources.listing import SPLITS, VALIDATION
from landrace.execution.pool import Pool
from landrace.models.weights import find_weights
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EARLIER_WEIGHTS
from landrace.runs.layout import COPIES_PICTURE, VALIDATION_SAMPLE
from landrace.runs.state import RunState
from landrace.train.shared_files import DecodedImages, SharedFile
from landrace.train.tasks import WorkerContext
from landrace.util.cache_folder import cache_folder
from landrace.util.files import in_units
from landrace.util.store import Store
from landrace.workflows.observer import Observer

_SAMPLE_IMAGES, _SAMPLE_BYTES = 500, 40e6
# Photographs are sent in place of the cache if they are less than this share of it.
_WORTH_DECODING = 0.5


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


def _keep_record(
    store: Store, dataset: Dataset, images: SharedFile, shape: Shape, validation: Rows
) -> None:
    """What `export` and `report` need, so that they work without the data."""
    if not store.exists(VALIDATION_SAMPLE):
        count, file = int(min(_SAMPLE_IMAGES, _SAMPLE_BYTES / (3 * shape.area))), io.BytesIO()
        rows = validation.rows[:count]
        if path := images.present():
            pixels = np.load(path, mmap_mode="r")[rows]
        else:
            everything = dataset.cached_images()
            pixels = np.load(build_cache([everything[row] for row in rows], [shape])[shape])
        np.savez(file, pixels=pixels, labels=validation.labels[:count])
        if sheet := copies_sheet(dataset, most=12):
            store.write(COPIES_PICTURE, sheet)
        store.write(VALIDATION_SAMPLE, file.getvalue())


def image_files(
    dataset: Dataset, shapes: set[Shape], pool: Pool, observer: Observer
) -> dict[Shape, SharedFile]:
    """The cache files. Other nodes make their own, if the photographs are much less to send."""
    images = dataset.cached_images()
    sizes = {shape: cache_bytes(len(images), shape) for shape in shapes}
    if pool.has_other_nodes and packed_bytes(images) < _WORTH_DECODING * sum(sizes.values()):
        photographs = SharedFile.of(pack_images(images))
        return {
            shape: DecodedImages(path, path.name, sizes[shape], shape, photographs)
            for shape, path in cache_paths(images, shapes).items()
        }
    paths = build_cache(images, shapes, observer.progress)
    return {shape: SharedFile.of(path) for shape, path in paths.items()}


def fetch_weights(names: Iterable[str]) -> dict[str, SharedFile]:
    """Pretrained weights by name, downloaded if this machine lacks them."""
    paths = {name: find_weights(name) for name in sorted(set(names))}
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    return {n: SharedFile(p, f"{n}-{sizes[n]}.safetensors", sizes[n]) for n, p in paths.items()}


def _earlier_weights(store: Store, name: str) -> SharedFile:
    path = cache_folder("fetched") / f"{name}.safetensors"
    if not path.exists():
        store.download(EARLIER_WEIGHTS, path)
    return SharedFile.of(path)


def prepare_context(
    state: RunState, pool: Pool, folds: Sequence[Dataset], needs: Needs, observer: Observer
) -> WorkerContext:
    """Cache the images, and gather all that the workers need."""
    earlier = state.head.earlier
    shapes = needs.image_shapes | ({earlier.recipe.image_shape} if earlier else set())
    images, largest = image_files(folds[0], shapes, pool, observer), max(shapes, key=math.prod)
    size = in_units(sum(file.size for file in images.values()))
    if pool.has_other_nodes:
        sent = in_units(sum(file.size for file in {file.sent for file in images.values()}))
        observer.say(f"Cache: up to {size} on each node, which fetches {sent}.")
    else:
        observer.say(f"Cache: {size} in {images[largest].path.parent}.")
    parts = [{split: fold.rows(split, state.classes) for split in SPLITS} for fold in folds]
    _keep_record(state.store, folds[0], images[largest], largest, parts[0][VALIDATION])
    weights = fetch_weights(needs.weights)
    if earlier:
        weights[earlier.name] = _earlier_weights(state.store, earlier.name)
    return WorkerContext(
        str(state.store), state.classes, parts, images, weights, pool.gpu, pool.threads, earlier
    )
