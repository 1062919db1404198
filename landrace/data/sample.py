"""One readable image with its label, its group and its split."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from landrace.data.sources.listing import Entry

CONFLICT = "a copy of it has another label"


@dataclass(slots=True)
class Sample:
    """`identity` names its pixels."""

    entry: Entry
    identity: str
    size: Sequence[int]
    """Its width and height."""
    picture: str
    """Shared by copies."""
    group: str
    """Shared by all that stay in one split: copies, the user's groups, bursts and repeat shots."""
    split: str | None = None
    left_out: str | None = None
    profile: str = ""
    """Names its colour profile."""
    taken: float | None = None
    near_training: bool = False
    """Whether the user put it in the test split, and others of its burst in training."""
    burst: str | None = None
    """Of a training image, where test images are `near_training`."""

    @property
    def label(self) -> str:
        return self.entry.label


def by_class(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    classes = defaultdict(list)
    for sample in samples:
        classes[sample.label].append(sample)
    return dict(sorted(classes.items()))


def classes_per_group(samples: Iterable[Sample]) -> Counter[str]:
    return Counter(group for group, _ in {(sample.group, sample.label) for sample in samples})
