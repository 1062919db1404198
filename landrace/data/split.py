"""Stratified splits that keep groups whole."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from math import ceil
from statistics import median

import numpy as np

from landrace.util.seeds import digest

Groups = Mapping[str, Counter[str]]
"""Each group's images, counted by class."""


def components(links: Sequence[Sequence[Hashable]]) -> dict[Hashable, int]:
    """For each node of some linked pairs, the number of its connected component."""
    if not links:
        return {}
    from scipy.sparse import coo_array, csgraph

    number = {node: index for index, node in enumerate(dict.fromkeys(chain(*links)))}
    ends = np.array([[number[node] for node in link] for link in links]).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(len(number),) * 2)
    return dict(zip(number, csgraph.connected_components(graph)[1].tolist(), strict=True))


def first_of_component(names: Iterable[str], links: Sequence[Sequence[Hashable]]) -> dict[str, str]:
    """For each name, the first in order among those that it is linked with."""
    component, first = components(links), dict[Hashable, str]()
    return {name: first.setdefault(component.get(name, name), name) for name in sorted(names)}


def groups_per_class(groups: Iterable[Counter[str]]) -> Counter[str]:
    """For each class, the number of groups that hold an image of it."""
    return Counter(label for labels in groups for label in labels)


def targets_of(pool: Groups, share: float) -> dict[str, float]:
    """The images to draw of each class. A group that is far too large to be drawn adds none."""
    sizes = defaultdict(list)
    for labels in pool.values():
        for label, count in labels.items():
            sizes[label].append(count)
    targets = {}
    for label, counts in sizes.items():
        largest = max(min(2 * share, 0.5) * sum(counts), 5 * median(counts))
        targets[label] = share * sum(count for count in counts if count <= largest)
    return targets


def draw_groups(
    pool: Groups, targets: Mapping[str, float], spare: Counter[str], seed: object
) -> set[str]:
    """Groups that come near each class's target count, with at most `spare` groups of a class.

    The order comes from the groups' names, which come from their pixels and not their files.
    """
    spare, have, taken = spare.copy(), Counter[str](), set[str]()
    order = sorted(pool, key=lambda name: digest(seed, name))

    def allowed(name: str) -> bool:
        return name not in taken and all(spare[label] > 0 for label in pool[name])

    def harm(name: str) -> float:
        """The growth in squared distance from the targets, each relative to its own size."""
        return sum(
            count * (count + 2 * (have[label] - targets[label])) / targets[label]
            for label, count in pool[name].items()
        )

    def take(name: str) -> None:
        taken.add(name)
        have.update(pool[name])
        spare.subtract(pool[name].keys())

    holding = defaultdict(list)
    for name in order:
        for label in pool[name]:
            holding[label].append(name)
        if allowed(name) and harm(name) < 0:
            take(name)
    for label in sorted(holding):
        if not have[label] and (options := list(filter(allowed, holding[label]))):
            take(min(options, key=harm))
    return taken


def hold_out(
    training: Groups,
    movable: Mapping[str, Sequence[str]],
    fractions: Mapping[str, float],
    seed: object,
) -> dict[str, str]:
    """Draw the named splits from training groups. Returns the split of each group that moves.

    A class keeps a group for training and for each split still to be drawn, or gives none.
    """
    moved: dict[str, str] = {}
    wanted = [split for split in fractions if any(split in to for to in movable.values())]
    at_first = groups_per_class(training.values())
    for done, split in enumerate(wanted):
        left = {name: labels for name, labels in training.items() if name not in moved}
        spare = Counter(
            {
                # Many small groups must not stand in for one large one, and leave few to train on.
                label: min(
                    count - (len(wanted) - done), ceil(2 * fractions[split] * at_first[label])
                )
                for label, count in groups_per_class(left.values()).items()
                if at_first[label] > len(wanted)
            }
        )
        pool = {name: labels for name, labels in left.items() if split in movable[name]}
        targets = targets_of(
            {n: training[n] for n in training if split in movable[n]}, fractions[split]
        )
        moved |= dict.fromkeys(draw_groups(pool, targets, spare, (seed, split)), split)
    return moved


def deal_folds(groups: Groups, folds: int, seed: object) -> dict[str, int]:
    """The fold in which each group is tested."""
    dealt: dict[str, int] = {}
    for fold in range(folds - 1):
        left = {name: labels for name, labels in groups.items() if name not in dealt}
        targets, available = targets_of(left, 1 / (folds - fold)), groups_per_class(left.values())
        spare = Counter({k: max(1, n - (folds - fold - 1)) for k, n in available.items()})
        dealt |= dict.fromkeys(draw_groups(left, targets, spare, (seed, fold)), fold)
    return {name: dealt.get(name, folds - 1) for name in groups}
