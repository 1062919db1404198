"""From DATA to a dataset: readable, labelled, grouped and split without leaks."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import geometric_mean, median_low

import numpy as np

from landrace.data.cache import Rows, build_cache
from landrace.data.duplicates.survey import survey
from landrace.data.sources.detect import list_images
from landrace.data.sources.listing import SPLITS, TEST, TRAIN, VALIDATION, Entry
from landrace.data.split import components, deal_folds, hold_out
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions
from landrace.runs.manifest import ImageRecord, Manifest, SkippedFile
from landrace.runs.records import DataSummary, SplitCounts
from landrace.runs.seen import Seen
from landrace.util.errors import InputError, some
from landrace.util.machine import Progress, no_progress
from landrace.util.seeds import digest

CONFLICT = "a copy of it has another label"
UNTRAINED = "its class has no training image"
TWIN_OF = {split: f"its group is also in the {split} split" for split in (TEST, VALIDATION)}
MET_BEFORE = "the earlier model was trained on or chosen by its group"


@dataclass(slots=True)
class Sample:
    """A readable, labelled image. `identity` names its pixels."""

    entry: Entry
    identity: str
    size: Sequence[int]
    """Its width and height."""
    picture: str
    """Shared by copies."""
    group: str
    """Shared by copies, and by images that the user grouped."""
    split: str | None = None
    left_out: str | None = None

    @property
    def label(self) -> str:
        return self.entry.label


@dataclass
class Dataset:
    """Every image of DATA: the samples, and each skipped file with its reason."""

    samples: list[Sample]
    """In the order of their pixels' names, so that file names and order change nothing."""
    skipped: list[tuple[str, str]]
    notes: list[str] = field(default_factory=list)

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

    def cache(self, shapes: Iterable[Shape], progress: Progress = no_progress) -> dict[Shape, Path]:
        """One row for each sample, left out or not, so that every split shares the files."""
        files = [sample.entry.file for sample in self.samples]
        return build_cache(files, [sample.identity for sample in self.samples], shapes, progress)

    def rows(self, split: str, classes: list[str]) -> Rows:
        """A split as a worker takes it. Labels are positions in `classes`; others are left out."""
        number = {name: index for index, name in enumerate(classes)}
        chosen = {
            row: sample
            for row, sample in enumerate(self.samples)
            if sample.split == split and sample.label in number
        }
        return Rows(
            np.array(list(chosen)),
            np.array([number[sample.label] for sample in chosen.values()]),
            np.unique([sample.group for sample in chosen.values()], return_inverse=True)[1],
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
                group_names=sample.entry.group_names,
                given_split=sample.entry.split,
            )
            for sample in self.samples
        ]
        skipped = [SkippedFile(path, reason) for path, reason in self.skipped]
        return Manifest(images, skipped, [[s.split for s in fold.samples] for fold in folds])

    def with_splits(self, splits: Iterable[str | None]) -> "Dataset":
        """The same samples, each in the split that is given for it."""
        samples = [replace(s, split=split) for s, split in zip(self.samples, splits, strict=True)]
        return replace(self, samples=samples)


def _named_by_pixels(identities: list[str], links: Sequence[Sequence[Hashable]]) -> dict[str, str]:
    """A name for each image's connected component: that of its first image."""
    component, first = components(links), dict[Hashable, str]()
    return {own: first.setdefault(component.get(own, own), own[:12]) for own in sorted(identities)}


def read_dataset(location: str, options: DataOptions, progress: Progress = no_progress) -> Dataset:
    """Read and group the images, without splitting them."""
    listing = list_images(location, options)
    entries = list(
        {(e.file, e.label, e.split, *e.group_names): e for e in listing.entries}.values()
    )
    entries.sort(key=lambda entry: entry.file)
    seen = survey([entry.file for entry in entries], progress)
    lost = [(e.path, seen.reasons[e.file]) for e in entries if e.file in seen.reasons]
    read = [
        (e, i, size) for e, i, size in zip(entries, seen.identities, seen.sizes, strict=True) if i
    ]

    examples = some((f"{path} ({reason})" for path, reason in lost), 3)
    if gone := {entry.label for entry in entries} - {entry.label for entry, _, _ in read}:
        raise InputError(
            f"{location}: no image of {some(sorted(gone))} can be read. Unreadable: {examples}. "
            "Restore the files, or remove the class."
        )
    if len(lost) > options.max_skipped_fraction * len(entries):
        raise InputError(
            f"{location}: {len(lost):,} of {len(entries):,} images cannot be read, which is more "
            f"than {options.max_skipped_fraction:.0%}: {examples}. Restore or remove them, or "
            "raise max_skipped_fraction."
        )

    identities = [identity for _, identity, _ in read]
    named = [(i, (entry.source, name)) for entry, i, _ in read for name in entry.group_names]
    pictures = _named_by_pixels(identities, seen.links)
    groups = _named_by_pixels(identities, [*seen.links, *named])
    samples = [Sample(entry, i, size, pictures[i], groups[i]) for entry, i, size in read]
    samples.sort(
        key=lambda sample: (
            sample.identity,
            sample.label,
            sample.entry.split,
            sample.entry.group_names,
        )
    )
    dataset = Dataset(samples, sorted(lost + listing.unlabelled), listing.notes)
    for same in dataset.copies():
        if len({sample.label for sample in same}) > 1:
            for sample in same:
                sample.left_out = CONFLICT
    return dataset


def _by_group(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    """The samples of each group, less the copies whose labels conflict."""
    groups = defaultdict(list)
    for sample in samples:
        if sample.left_out != CONFLICT:
            groups[sample.group].append(sample)
    return groups


def _counted(groups: dict[str, list[Sample]]) -> dict[str, Counter[str]]:
    return {name: Counter(sample.label for sample in group) for name, group in groups.items()}


def _place(dataset: Dataset, splits: dict[str, str]) -> None:
    """Give each sample its group's split, and leave out classes that have no training image."""
    for sample in dataset.samples:
        if not sample.left_out:
            sample.split = splits.get(sample.group, TRAIN)
    trained = set(dataset.classes)
    for sample in dataset.samples:
        if sample.split and sample.label not in trained:
            sample.split, sample.left_out = None, UNTRAINED


def load_dataset(
    location: str,
    options: DataOptions,
    split_seed: int = 0,
    progress: Progress = no_progress,
    earlier: Seen | None = None,
) -> Dataset:
    """Read, group and split the images.

    The user's own split is kept, and a missing one is drawn from training. Of a group that the
    user put in several splits, only the images in the last of train, validation and test are used.
    Groups that an `earlier` model has met keep the split that they had.
    """
    dataset = read_dataset(location, options, progress)
    splits, training = {}, {}
    for name, group in _by_group(dataset.samples).items():
        splits[name] = max((sample.entry.split or TRAIN for sample in group), key=SPLITS.index)
        for sample in group:
            sample.left_out = None if sample.entry.split == splits[name] else TWIN_OF[splits[name]]
        if splits[name] == TRAIN:
            training[name] = group
    movable = {
        name: [split for split in SPLITS if all(split in s.entry.may_move_to for s in group)]
        for name, group in training.items()
    }
    met = earlier.groups_met(dataset.manifest().images) if earlier else {}
    for name, group in _by_group(s for s in dataset.samples if s.group in met).items():
        if SPLITS.index(splits[name]) > SPLITS.index(met[name]):
            for sample in group:
                sample.left_out = MET_BEFORE
        elif met[name] in movable.get(name, ()) and met[name] != TRAIN:
            splits[name] = met[name]
            del training[name]
        movable[name] = []
    fractions = {TEST: options.test_fraction, VALIDATION: options.validation_fraction}
    _place(dataset, splits | hold_out(_counted(training), movable, fractions, split_seed))
    if len(dataset.classes) - len(dataset.unscored) < 2:
        labels = sorted({sample.label for sample in dataset.samples})
        left_out = Counter(sample.left_out for sample in dataset.samples if sample.left_out)
        raise InputError(
            f"{location} has fewer than two classes that can be scored, among: {some(labels)}. "
            "Each needs images in training, validation and test, from three different groups. "
            f"Its {len(dataset.samples):,} images form {len(splits):,} groups."
            + f" The earlier model has met {len(met):,} of those, which keep their split."
            * bool(met)
            + "".join(f" {count:,} are left out: {reason}." for reason, count in left_out.items())
        )
    return dataset


def fold_datasets(dataset: Dataset, folds: int, options: DataOptions, seed: int) -> list[Dataset]:
    """Cross-validation over all images. Each fold's validation comes from its training part."""
    groups = _counted(_by_group(dataset.samples))
    tested_in, made = deal_folds(groups, folds, seed), []
    for fold in range(folds):
        training = {name: labels for name, labels in groups.items() if tested_in[name] != fold}
        fractions = {VALIDATION: options.validation_fraction}
        moved = hold_out(training, dict.fromkeys(training, [VALIDATION]), fractions, (seed, fold))
        samples = [
            replace(s, split=None, left_out=CONFLICT if s.left_out == CONFLICT else None)
            for s in dataset.samples
        ]
        made.append(replace(dataset, samples=samples))
        _place(made[-1], dict.fromkeys(groups.keys() - training.keys(), TEST) | moved)
        if not all(made[-1].part(split) for split in SPLITS):
            raise InputError(f"The data has too few groups for {folds} folds. Use fewer.")
    return made
