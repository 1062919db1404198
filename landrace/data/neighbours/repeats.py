"""Repeat shots of one leaf, where no time or name says which they are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from landrace.data.files import stem_of
from landrace.data.image_store import ImageStore, image_store
from landrace.data.neighbours.appearance import HISTOGRAM, LAYOUT, LEVELS, Array
from landrace.data.neighbours.bursts import Link
from landrace.data.sample import Sample, by_class

LARGEST_CLUSTER, CLUSTERS_PER_CLASS = 12, 5
BY_NUMBER, BY_LAYOUT = 0.25, 0.17
"""Shares of images, above chance, whose nearest in colour is also near in number or in layout."""
_FEWEST_IMAGES, _PROBED_IMAGES, _CHUNK, _LARGEST_BLOCK = 15, 400, 256, 8000
_NEAR_NUMBERS, _NEAR_LAYOUTS, _LINKED_NEIGHBOURS = 3, 3, 5
# Files that follow one another count as this much nearer than they look.
_CONSECUTIVE = 0.3
_NUMBER = re.compile(r"([a-z]*)[\W_]*(\d{1,9})(?: copy(?: \d)?)?\)?$")


def _numbers(samples: Sequence[Sample]) -> Array:
    """Each file's last number. Those of different series, and files with none, lie far apart."""
    series: dict[str, int] = {}
    numbers = []
    for sample in samples:
        found = _NUMBER.search(stem_of(sample.entry.path).lower())
        own = series.setdefault(found[1] if found else sample.identity, len(series))
        numbers.append(own * 10**10 + (int(found[2]) if found else 0))
    return np.array(numbers)


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9))


@dataclass
class _Class:
    """One picture of each set of copies, described by how it differs from the rest of its class."""

    samples: list[Sample]
    colours: Array
    layouts: Array
    numbers: Array

    @classmethod
    def of(cls, samples: list[Sample], store: ImageStore) -> "_Class":
        looks = store.appearances(sample.identity for sample in samples)
        looks -= looks.mean(0)
        levels = looks[:, LEVELS] / (looks[:, LEVELS].std(0) + 0.05)
        parts = [part / (np.linalg.norm(part) + 1e-9) for part in (levels, looks[:, HISTOGRAM])]
        return cls(samples, _unit(np.hstack(parts)), _unit(looks[:, LAYOUT]), _numbers(samples))

    def distances(self, described: Array, rows: Array) -> Array:
        found: Array = 1 - described[rows] @ described.T
        found[np.arange(len(rows)), rows] = np.inf
        return found

    def follows(self, rows: Array) -> Array:
        apart = np.abs(self.numbers[rows, None] - self.numbers)
        return np.asarray((apart > 0) & (apart <= _NEAR_NUMBERS))

    def signs(self) -> Array:
        """For some images, whether number and layout agree with colour, less the chance of that.

        Those three have little to do with each other, unless two images show the same leaf.
        """
        rows, others = np.arange(len(self.samples))[:_PROBED_IMAGES], len(self.samples) - 1
        nearest = self.distances(self.colours, rows).argmin(1)
        follows, layouts = self.follows(rows), self.distances(self.layouts, rows)
        layout_rank = (layouts < layouts[rows, nearest][:, None]).sum(1)
        by_number = follows[rows, nearest] - follows.sum(1) / others
        return np.stack([by_number, (layout_rank < _NEAR_LAYOUTS) - _NEAR_LAYOUTS / others], 1)

    def links(self, use_numbers: bool) -> list[Link]:
        """Join the nearest pairs first, up to a size that leaves the class enough groups."""
        count, pairs = len(self.samples), list[tuple[float, int, int]]()
        for rows in np.array_split(np.arange(count), -(-count // _CHUNK)):
            apart = self.distances(self.colours, rows)
            reach = np.partition(apart, _LINKED_NEIGHBOURS - 1, axis=1)[:, [_LINKED_NEIGHBOURS - 1]]
            apart[self.follows(rows) & use_numbers] *= _CONSECUTIVE
            first, second = np.nonzero(apart <= reach)
            pairs += zip(
                apart[first, second].round(5).tolist(),
                rows[first].tolist(),
                second.tolist(),
                strict=True,
            )
        largest, links = min(LARGEST_CLUSTER, count // CLUSTERS_PER_CLASS), []
        cluster = [[row] for row in range(count)]
        for _, a, b in sorted(pairs):
            if cluster[a] is not cluster[b] and len(joined := cluster[a] + cluster[b]) <= largest:
                links.append((self.samples[a].group, self.samples[b].group))
                for row in joined:
                    cluster[row] = joined
        return links


def _blocks(samples: list[Sample]) -> list[list[Sample]]:
    """A large class is linked in parts by file number, since all pairs of a part are compared."""
    order = np.argsort(_numbers(samples), kind="stable")
    parts = np.array_split(order, -(-len(samples) // _LARGEST_BLOCK))
    return [[samples[row] for row in sorted(part)] for part in parts]


def _shown(signs: Array, standard_errors: float) -> Array:
    """Whether the evidence of numbers and of layouts is each past its threshold."""
    margin = standard_errors * 0.5 / np.sqrt(len(signs))
    return np.asarray(signs.mean(0) - margin > (BY_NUMBER, BY_LAYOUT))


def find_repeats(samples: Sequence[Sample]) -> dict[str, list[Link]]:
    """The links for each class, if it shows signs of repeats or the data as a whole does."""
    classes = {
        label: distinct
        for label, own in by_class(samples).items()
        if len(distinct := list({sample.group: sample for sample in own}.values()))
        >= _FEWEST_IMAGES
    }
    if not classes:
        return {}
    with image_store() as store:
        signs = {label: _Class.of(own, store).signs() for label, own in classes.items()}
        everywhere = _shown(np.vstack(list(signs.values())), 2)
        shown = {label: everywhere | _shown(own, 3) for label, own in signs.items()}
        return {
            label: [
                link
                for block in _blocks(own)
                for link in _Class.of(block, store).links(use_numbers=bool(shown[label][0]))
            ]
            for label, own in classes.items()
            if shown[label].any()
        }
