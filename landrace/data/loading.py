"""From DATA to a dataset that is split without leaks."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from landrace.data.dataset import Dataset
from landrace.data.neighbours.grouping import group_neighbours, mark_shared_bursts
from landrace.data.reading import read_dataset
from landrace.data.sample import CONFLICT, Sample, by_class
from landrace.data.sources.listing import SPLITS, TEST, TRAIN, VALIDATION
from landrace.data.split import deal_folds, hold_out
from landrace.recipes.recipe import DataOptions
from landrace.runs.seen import Seen
from landrace.util.errors import InputError, some
from landrace.util.machine import Progress, no_progress
from landrace.util.text import count

UNTRAINED = "its class has no training image"
TWIN_OF = {split: f"its group is also in the {split} split" for split in (TEST, VALIDATION)}
MET_BEFORE = "the earlier model was trained on or chosen by its group"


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


def _why_too_few_classes(dataset: Dataset, met_groups: int) -> str:
    classes, samples = by_class(dataset.samples), dataset.samples
    left_out = Counter(sample.left_out for sample in samples if sample.left_out)
    groups = {label: len({sample.group for sample in own}) for label, own in classes.items()}
    if len(classes) < 2:
        cause = f"Every image is labelled {some(classes)}. Is this the folder of just one class?"
    elif len(classes) > len(samples) / 2:
        cause = (
            f"Its {len(samples):,} images have {len(classes):,} labels, such as {some(classes, 3)}."
        )
    elif left_out.total() > len(samples) / 4:
        cause = " ".join(f"{n:,} images are left out, as {why}." for why, n in left_out.items())
    elif met_groups:
        cause = f"The earlier model has met {met_groups:,} of its groups, which keep their split."
    elif few := [f"{label} has {count(n, 'group')}" for label, n in groups.items() if n < 3]:
        cause = f"Each needs three groups of images, and {some(few)}."
        if any(sample.entry.group_names for sample in samples):
            cause += " Use smaller groups, or turn a column off with --set group_column=none."
    else:
        cause = f"Its own split has no validation or test images of {some(dataset.unscored)}."
    return f"has too few classes that can be trained, validated and tested. {cause}"


def _divisible(dataset: Dataset) -> list[Sample]:
    """The samples of the groups that the user left to be drawn into a split."""
    groups = _by_group(dataset.samples).values()
    return [s for group in groups if all(each.entry.may_move_to for each in group) for s in group]


def with_neighbours(dataset: Dataset) -> Dataset:
    """Bursts and repeat shots become groups, wherever the user has not fixed the split."""
    dataset.notes += group_neighbours(dataset, _divisible(dataset))
    return dataset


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
    dataset = with_neighbours(read_dataset(location, options, progress))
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
        raise InputError(f"{location} {_why_too_few_classes(dataset, len(met))}")
    dataset.notes += mark_shared_bursts(dataset)
    return dataset


def fold_datasets(dataset: Dataset, folds: int, options: DataOptions, seed: int) -> list[Dataset]:
    """Cross-validation over all images. Each fold's validation comes from its training part."""
    if len(_divisible(dataset)) < sum(map(len, (whole := _by_group(dataset.samples)).values())):
        # The user's split is set aside, so bursts are joined across it.
        dataset.notes += group_neighbours(dataset, [s for group in whole.values() for s in group])
    for sample in dataset.samples:
        sample.near_training, sample.burst = False, None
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
