"""Get a run's inputs ready: weights, the image cache, and what the run keeps of its data."""

import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from landrace.core.files import in_units
from landrace.data.cache import Rows
from landrace.data.contact import contact_sheet
from landrace.data.dataset import Dataset
from landrace.data.listing import SPLITS, VALIDATION
from landrace.driver.orders import SharedFile, Workshop
from landrace.driver.pool import Pool
from landrace.driver.session import Session
from landrace.models.weights import find_weights
from landrace.report.folder import COPIES_PICTURE, MANIFEST, VALIDATION_SAMPLE

_SAMPLE_IMAGES, _SAMPLE_BYTES = 500, 40e6


def _keep_record(session: Session, dataset: Dataset, cache: Path, validation: Rows) -> None:
    """What `export` and `report` need, so that they work without the data."""
    store = session.state.store
    if not store.exists(VALIDATION_SAMPLE):
        pixels = np.load(cache, mmap_mode="r")
        count, file = int(min(_SAMPLE_IMAGES, _SAMPLE_BYTES / pixels[0].nbytes)), io.BytesIO()
        np.savez(file, pixels=pixels[validation.rows[:count]], labels=validation.labels[:count])
        if sheet := contact_sheet(dataset, most=12):
            store.write(COPIES_PICTURE, sheet)
        store.write(VALIDATION_SAMPLE, file.getvalue())


def fetch_weights(names: Iterable[str]) -> dict[str, SharedFile]:
    paths = {name: find_weights(name) for name in sorted(set(names))}
    sizes = {name: path.stat().st_size for name, path in paths.items()}
    return {n: SharedFile(p, f"{n}-{sizes[n]}.safetensors", sizes[n]) for n, p in paths.items()}


def stock_workshop(
    session: Session,
    pool: Pool,
    dataset: Dataset,
    sides: Iterable[int],
    weights: dict[str, SharedFile],
    folds: Sequence[Dataset] = (),
) -> Workshop:
    store = session.state.store
    # Written on every start, since its rows must match this cache even if files were renamed.
    store.write(MANIFEST, json.dumps(dataset.manifest()).encode())
    paths = dataset.cache(sides, session.observer.progress)
    images = {
        side: SharedFile(path, path.name, path.stat().st_size) for side, path in paths.items()
    }
    size, largest = sum(file.size for file in images.values()), paths[max(paths)]
    session.observer.say(f"Cache: {in_units(size)} in {largest.parent}.")
    classes = session.state.classes
    parts = [{split: fold.rows(split, classes) for split in SPLITS} for fold in folds or [dataset]]
    _keep_record(session, dataset, largest, parts[0][VALIDATION])
    return Workshop(str(store), classes, parts, images, weights, pool.gpu, pool.threads)
