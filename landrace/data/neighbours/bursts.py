"""Bursts: the images of a class that were taken in a row, with no long pause between them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from landrace.data.sample import Sample, by_class, classes_per_group
from landrace.data.sources.listing import TEST, TRAIN
from landrace.data.split import components
from landrace.util.errors import some

GAPS = {
    8 * 3600: "8 hours",
    3600: "an hour",
    1800: "30 minutes",
    600: "10 minutes",
    180: "3 minutes",
    60: "a minute",
}
ENOUGH_GROUPS, FEWEST_GROUPS = 6, 2.5
"""For a class, counted so that a large group beside small ones is worth little more than one."""
NEAR_SECONDS = 600
_COPIED_RUN, _SHORTEST_GAP = 30, 5

Link = tuple[str, str]
"""Two groups that are to become one."""


def _in_words(gap: int) -> str:
    return GAPS.get(gap, f"{gap} seconds")


@dataclass
class Bursts:
    """What the capture times say."""

    links: list[Link] = field(default_factory=list)
    gaps: dict[str, int] = field(default_factory=dict)
    """For each class that is grouped, the longest pause within a burst."""
    undivided: list[str] = field(default_factory=list)
    """Classes that were shot on too few occasions to hold one back."""

    def notes(self) -> list[str]:
        classes = defaultdict(list)
        for label, gap in sorted(self.gaps.items(), key=lambda item: -item[1]):
            classes[gap].append(label)
        gaps = [f"{_in_words(gap)} for {some(own, 3)}" for gap, own in classes.items()]
        length = _in_words(next(iter(classes))) if len(classes) == 1 else "; ".join(gaps)
        notes = [
            f"Bursts: images of a class that were taken in a row stay in one split. A burst ends "
            f"at a gap of more than {length}. --set group_by_time=false turns this off."
        ]
        alone = (
            f"The times of {some(self.undivided)} show too few occasions to test on a new one, "
            "so expect lower scores in the field."
        )
        return notes * bool(self.links) + [alone] * bool(self.undivided)


def _times(samples: Sequence[Sample]) -> dict[str, float]:
    """By identity. A machine that makes copies goes through whole classes, at one a second."""
    taken = sorted({(s.taken, s.identity, s.label) for s in samples if s.taken is not None})
    sizes, runs = Counter(label for _, _, label in taken), defaultdict(list)
    for image, run in zip(
        taken, np.cumsum(np.diff([t[0] for t in taken], prepend=0) > 1), strict=True
    ):
        runs[run].append(image)

    def is_copying(run: list[tuple[float, str, str]]) -> bool:
        classes = {label for _, _, label in run}
        return len(run) >= _COPIED_RUN and (len(classes) > 1 or len(run) > sizes[run[0][2]] / 3)

    return {own: time for run in runs.values() if not is_copying(run) for time, own, _ in run}


def _effective_groups(samples: Sequence[Sample], links: list[Link]) -> float:
    component = components(links)
    pictures = {sample.picture: sample.group for sample in samples}
    sizes = np.array([*Counter(component.get(g, g) for g in pictures.values()).values()])
    return float(sizes.sum() ** 2 / (sizes**2).sum())


def _best_gap(
    samples: Sequence[Sample], timed: list[tuple[float, str]]
) -> tuple[int, list[Link]] | None:
    """The longest gap that leaves enough groups, or else the one that comes nearest to it."""
    pauses = [(b[0] - a[0], (a[1], b[1])) for a, b in pairwise(timed)]
    ordered, options = sorted(pause for pause, _ in pauses), []
    # Within one long occasion, all that can be done is to cut it at its longest pauses.
    within = {int(ordered[-cuts]) for cuts in (8, 12, 20) if cuts < len(ordered)}
    for gap in {*GAPS, *(gap for gap in within if _SHORTEST_GAP <= gap < 60)}:
        links = [link for pause, link in pauses if pause <= gap]
        if (groups := _effective_groups(samples, links)) >= FEWEST_GROUPS:
            # A gap that is shorter than the usual pause would leave the bursts in pieces.
            merit = (len(links) >= len(pauses) / 2, gap >= 60, min(groups, ENOUGH_GROUPS))
            options.append((merit, gap, [link for link in links if link[0] != link[1]]))
    best = max(options, default=None)
    in_pieces = best and not best[0][0] and ordered[len(ordered) // 2] <= NEAR_SECONDS
    return best[1:] if best and not in_pieces else None


def find_bursts(samples: Sequence[Sample]) -> Bursts:
    """A group that spans classes is joined to no other, so that no class can chain another's."""
    found, times = Bursts(), _times(samples)
    classes_in = classes_per_group(samples)
    for label, own in by_class(samples).items():
        timed = sorted(
            (times[s.identity], s.group)
            for s in own
            if s.identity in times and classes_in[s.group] == 1
        )
        if len({time for time, _ in timed}) < 2:
            continue
        if best := _best_gap(own, timed):
            found.gaps[label] = best[0]
            found.links += best[1]
        spread = timed[-1][0] - timed[0][0] > 2 * len(timed)
        if spread and (not best or best[0] < 60) and _effective_groups(own, []) >= FEWEST_GROUPS:
            found.undivided.append(label)
    return found


def near_training(samples: Sequence[Sample], seconds: float = NEAR_SECONDS) -> list[Sample]:
    """The test images that were taken within `seconds` of a training image of their class."""
    times, near = _times(samples), []
    for own in by_class(s for s in samples if s.identity in times).values():
        trained = np.array(
            [-np.inf, *sorted(times[s.identity] for s in own if s.split == TRAIN), np.inf]
        )
        for sample in (sample for sample in own if sample.split == TEST):
            time = times[sample.identity]
            after = int(np.searchsorted(trained, time))
            if min(time - trained[after - 1], trained[after] - time) <= seconds:
                near.append(sample)
    return near
