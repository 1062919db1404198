"""A dataset: its readable images with their labels, groups and splits, and what is left over."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import geometric_mean, median_low

import numpy as np
from numpy.typing import NDArray

from landrace.data.cache import CachedImage, Rows, build_cache
from landrace.data.sample import Sample
from landrace.data.sources.listing import SPLITS, TRAIN
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions
from landrace.runs.manifest import ImageRecord, Manifest, SkippedFile
from landrace.runs.records import DataSummary, SplitCounts
from landrace.util.machine import Progress, no_progress
from landrace.util.seeds import digest


def _numbered(names: Iterable[str | None]) -> NDArray[np.int64]:
    return np.unique([name or "" for name in names], return_inverse=True)[1]


@dataclass
class Dataset:
    """Every image of DATA: the samples, and each skipped file with its reason."""

    samples: list[Sample]
    """In the order of their pixels' names, so that file names and order change nothing."""
    skipped: list[tuple[str, str]]
    options: DataOptions
    notes: list[str] = field(default_factory=list)
    left_alone: dict[str, str] = field(default_factory=dict)
    """The files that are no part of it, each with the reason."""
    label_column: str | None = None

    def part(self, split: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.split == split]

    @property
    def classes(self) -> list[str]:
        """Those with a training image, in the order of the network's outputs."""
        return sorted({sample.label for sample in self.part(TRAIN)})

    @property
    def unscored(self) -> list[str]:
        """The classes that lack validation images or test images."""
        held_out = [{sample.label for sample in self.part(split)} for split in SPLITS[1:]]
        return sorted(set(self.classes) - set.intersection(*held_out))

    @property
    def source_side(self) -> int:
        """The median shorter side of the training images."""
        return median_low(min(sample.size) for sample in self.part(TRAIN))

    @property
    def aspect_ratio(self) -> float:
        """The ratio of width to height that stretches the training images least."""
        ratios = [sample.size[0] / sample.size[1] for sample in self.part(TRAIN)]
        return round(geometric_mean(ratios), 2)

    @property
    def fingerprint(self) -> str:
        """A name for the pixels, labels and splits in use. File names do not change it."""
        return digest(*((s.identity, s.label, s.split) for s in self.samples if s.split))

    def cached_images(self) -> list[CachedImage]:
        """One row for each sample, left out or not, so that every split shares the files."""
        applied = self.options.colour_profiles
        return [CachedImage(s.entry.file, s.identity, s.profile * applied) for s in self.samples]

    def cache(self, shapes: Iterable[Shape], progress: Progress = no_progress) -> dict[Shape, Path]:
        return build_cache(self.cached_images(), shapes, progress)

    def rows(self, split: str, classes: list[str]) -> Rows:
        """A split as a worker takes it. Labels are positions in `classes`; others are left out."""
        number = {name: index for index, name in enumerate(classes)}
        chosen = {
            row: sample
            for row, sample in enumerate(self.samples)
            if sample.split == split and sample.label in number
        }
        bursts = [sample.burst for sample in chosen.values()]
        return Rows(
            np.array(list(chosen)),
            np.array([number[sample.label] for sample in chosen.values()]),
            _numbered(sample.group for sample in chosen.values()),
            _numbered(bursts) if any(bursts) else None,
        )

    def copies(self) -> list[list[Sample]]:
        """Each set of two or more copies, the largest first."""
        by_picture = defaultdict(list)
        for sample in self.samples:
            by_picture[sample.picture].append(sample)
        return sorted((same for same in by_picture.values() if same[1:]), key=len, reverse=True)

    def summary(self) -> DataSummary:
        counts = Counter((sample.label, sample.split) for sample in self.samples)
        copies = self.copies()
        return DataSummary(
            fingerprint=self.fingerprint,
            pictures=digest(*sorted({sample.identity for sample in self.samples})),
            images=len(self.samples),
            classes={c: SplitCounts(*(counts[c, split] for split in SPLITS)) for c in self.classes},
            source_side=self.source_side,
            aspect_ratio=self.aspect_ratio,
            groups=len({sample.group for sample in self.samples}),
            copy_sets=len(copies),
            copies=sum(map(len, copies)),
            left_out=dict(Counter(sample.left_out for sample in self.samples if sample.left_out)),
            skipped=len(self.skipped),
            unscored=self.unscored,
            notes=self.notes,
            label_column=self.label_column or self.options.label_column,
            near_training=sum(sample.near_training for sample in self.samples),
        )

    def manifest(self, folds: Sequence["Dataset"] = ()) -> Manifest:
        """The content of a run's `split.json`, with the splits of any cross-validation `folds`."""
        images = [
            ImageRecord(
                path=sample.entry.path,
                label=sample.label,
                group=sample.group,
                split=sample.split,
                left_out=sample.left_out,
                identity=sample.identity,
                group_names=list(sample.entry.group_names),
                given_split=sample.entry.split,
                near_training=sample.near_training,
            )
            for sample in self.samples
        ]
        skipped = [SkippedFile(path, reason) for path, reason in self.skipped]
        return Manifest(images, skipped, [[s.split for s in fold.samples] for fold in folds])

    def with_splits(self, splits: Iterable[str | None]) -> "Dataset":
        """The same samples, each in the split that is given for it."""
        samples = [replace(s, split=split) for s, split in zip(self.samples, splits, strict=True)]
        return replace(self, samples=samples)
