"""Find the pairs of images that are copies, without comparing all pairs."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray
from scipy.fft import dctn

from landrace.data.cache import in_parallel
from landrace.data.duplicates.features import MIRRORED, Record, Records
from landrace.data.duplicates.matching import coarse, same_part, same_whole
from landrace.util.machine import Progress, cores

Array = NDArray[Any]

INDEXED_FEATURES = 64
MIN_VOTES = 3
CANDIDATES_PER_IMAGE = 4
_NEIGHBOURS = 5
_DIMENSIONS = 32
_CHUNK = 512
_EXACT_UP_TO = 10_000
_UPPER = np.triu(np.ones((8, 8), bool))


def _outline(record: Record) -> Array:
    """Low frequencies of the thumbnail, in a form that flips and right angles leave alone."""
    power = np.abs(dctn(coarse(record), norm="ortho")[:8, :8])
    ordered: Array = np.where(_UPPER, np.maximum(power, power.T), np.minimum(power, power.T))
    return ordered.reshape(1, -1)


def _strongest(record: Record) -> Array:
    """The strongest descriptors, each mirrored if need be, so that a flip leaves them alone."""
    own = record["descriptors"][: min(record["count"], INDEXED_FEATURES)].astype(np.float32)
    handed = own[:, :64].sum(1) < own[:, 64:].sum(1)
    return np.where(handed[:, None], own[:, MIRRORED], own)


def _new_index(sample: Array, vectors: int) -> Any:
    """An exact index for few vectors, and for many an approximate one, trained on `sample`."""
    if vectors <= _EXACT_UP_TO or len(sample) < 1000:
        return faiss.IndexFlatL2(sample.shape[1])
    cells = max(1, min(int(2 * vectors**0.5), len(sample) // 40))
    index = faiss.index_factory(sample.shape[1], f"PCA{_DIMENSIONS},IVF{cells},SQ8")
    cell_index: Any = faiss.downcast_index(faiss.extract_index_ivf(index))
    cell_index.nprobe, cell_index.cp.niter, cell_index.by_residual = 3, 6, False
    index.train(sample)
    return index


def _neighbours(
    records: Records,
    names: list[str],
    vectors_of: Callable[[Record], Array],
    task: str,
    progress: Progress,
) -> Iterator[tuple[int, Array, Array]]:
    """For each image, the images that own the vectors nearest to its own, and the distances."""
    per_image = max(1, *(len(vectors_of(records.record(name))) for name in names[:50]))
    wanted = int(100 * (per_image * len(names)) ** 0.5 / per_image)
    sample = np.vstack([vectors_of(records.record(name)) for name in names[:wanted]])
    index, starts = _new_index(sample, per_image * len(names)), range(0, len(names), _CHUNK)
    counts: list[int] = []
    for start in starts:
        blocks = [vectors_of(records.record(name)) for name in names[start : start + _CHUNK]]
        counts += map(len, blocks)
        index.add(np.vstack(blocks))
        progress(task, len(counts) // 2, len(names))
    # faiss answers -1 where it has no neighbour, which lands on the last element.
    owners = np.append(np.repeat(np.arange(len(names), dtype=np.int32), counts), -1)
    for start in starts:
        blocks = [vectors_of(records.record(name)) for name in names[start : start + _CHUNK]]
        distances, found = index.search(np.vstack(blocks), _NEIGHBOURS + 1)
        end = 0
        for image, block in enumerate(blocks, start):
            rows, end = slice(end, end + len(block)), end + len(block)
            near = owners[found[rows]]
            yield image, np.where(near == image, -1, near), distances[rows]
        progress(task, (len(names) + start + len(blocks)) // 2, len(names))


def find_copies(records: Records, names: list[str], progress: Progress) -> list[tuple[str, str]]:
    """Pairs among `names`, which are sorted identities."""
    # On macOS faiss and torch each bring an OpenMP, and two thread pools crash each other.
    faiss.omp_set_num_threads(1 if sys.platform == "darwin" else cores())
    whole, part = set(), set()
    if len(names) < 2:
        return []
    for image, near, distances in _neighbours(
        records, names, _outline, "Comparing thumbnails", progress
    ):
        close = near[(near >= 0) & (distances < 0.06)].tolist()
        whole |= {(min(image, other), max(image, other)) for other in close}
    for image, near, _ in _neighbours(records, names, _strongest, "Comparing details", progress):
        # A feature votes once for an image, however many alike features that image has.
        near = np.sort(near, axis=1)
        voted = near[(near >= 0) & (np.diff(near, axis=1, prepend=-1) != 0)]
        others, votes = np.unique(voted, return_counts=True)
        best = np.argsort(-votes, kind="stable")[:CANDIDATES_PER_IMAGE]
        chosen = others[best][votes[best] >= MIN_VOTES].tolist()
        part |= {(min(image, other), max(image, other)) for other in chosen}

    def verified(pairs: list[tuple[int, int]]) -> list[tuple[str, str]]:
        found = []
        for pair in pairs:
            a, b = (records.record(names[index]) for index in pair)
            if same_whole(a, b) or (pair in part and same_part(a, b)):
                found.append((names[pair[0]], names[pair[1]]))
        return found

    pairs, links = sorted(whole | part), []
    chunks = [pairs[start : start + 200] for start in range(0, len(pairs), 200)]
    for done, found in enumerate(in_parallel(verified, chunks), 1):
        links += found
        progress("Checking matches", done, len(chunks))
    return links
