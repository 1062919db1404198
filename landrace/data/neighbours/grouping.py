"""Keep bursts and repeat shots in one split, and notice when the user's own split does not."""

from collections.abc import Sequence

from landrace.data.dataset import Dataset
from landrace.data.neighbours.bursts import Link, find_bursts, near_training
from landrace.data.neighbours.repeats import find_repeats
from landrace.data.sample import Sample, classes_per_group
from landrace.data.sources.listing import TEST, TRAIN
from landrace.data.split import first_of_component
from landrace.util.errors import some

_WORTH_TELLING = 0.05


def group_neighbours(dataset: Dataset, samples: Sequence[Sample]) -> list[str]:
    """Enlarge the groups of `samples`, among which a split is about to be drawn. Returns notes."""
    options, links, notes, timed = dataset.options, list[Link](), [], dict[str, int]()
    if options.group_by_time:
        bursts = find_bursts(samples)
        links, notes, timed = bursts.links, bursts.notes(), bursts.gaps
    if options.group_repeats:
        classes_in = classes_per_group(samples)
        known = {s.group for s in samples if s.entry.group_names or (s.taken and s.label in timed)}
        unknown = [s for s in samples if s.group not in known and classes_in[s.group] == 1]
        if repeats := find_repeats(unknown):
            links = links + [link for own in repeats.values() for link in own]
            notes.append(
                f"Repeats: {some(repeats, 3)} seem to hold several shots of one leaf, so images "
                "that look alike stay in one split. --set group_repeats=false turns this off."
            )
    names = first_of_component({sample.group for sample in dataset.samples}, links)
    for sample in dataset.samples:
        sample.group = names[sample.group]
    return notes


def mark_shared_bursts(dataset: Dataset) -> list[str]:
    """Mark what the estimate for a new occasion needs, if the user's test split calls for one."""
    test, train = dataset.part(TEST), dataset.part(TRAIN)
    near = near_training(dataset.samples) if dataset.options.group_by_time else []
    near = [sample for sample in near if sample.entry.split == TEST]
    if len(near) <= _WORTH_TELLING * len(test):
        return []
    for sample in near:
        sample.near_training = True
    names = first_of_component({sample.group for sample in train}, find_bursts(train).links)
    for sample in train:
        sample.burst = names[sample.group]
    return [
        f"Your split is kept, but {len(near) / len(test):.0%} of its test images were taken within "
        "10 minutes of a training image of their class. Such bursts flatter the test score."
    ]
