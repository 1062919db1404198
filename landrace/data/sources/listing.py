"""What a source of data says about its images, before any of them is opened."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from landrace.util.errors import some
from landrace.util.text import count

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")


@dataclass(slots=True)
class Entry:
    """One labelled image, as its source lists it. `file` is the path to open."""

    path: str
    """As shown to the user, relative to DATA's folder."""
    file: str
    label: str
    split: str | None = None
    group_names: tuple[str, ...] = ()
    """Each name that the user gave its group, after the kind of name: `group:` or `pattern:`."""
    may_move_to: tuple[str, ...] = ()
    """The splits that this training image may be drawn into, because its source has none."""


@dataclass
class Listing:
    """What the reader of any layout returns. `notes` are sentences for the user."""

    entries: list[Entry] = field(default_factory=list)
    unlabelled: list[tuple[str, str]] = field(default_factory=list)
    """Images that are listed as skipped for want of a label, each with the reason."""
    left_alone: dict[str, str] = field(default_factory=dict)
    """Files that are no part of the dataset. Each reason can follow `3 files`."""
    notes: list[str] = field(default_factory=list)
    folds: list[str] = field(default_factory=list)
    """The names of the owner's cross-validation folds."""
    label_column: str | None = None

    def extend(self, other: "Listing") -> None:
        self.entries += other.entries
        self.unlabelled += other.unlabelled
        self.left_alone |= other.left_alone
        self.notes += other.notes
        self.label_column = self.label_column or other.label_column

    def leave_alone(self, paths: Iterable[str], reason: str) -> None:
        """A file keeps the first reason that it is given."""
        for path in paths:
            self.left_alone.setdefault(path, reason)

    def counts(self) -> list[str]:
        """A sentence for each reason that files are left alone."""
        by_reason = defaultdict(list)
        for path, reason in self.left_alone.items():
            by_reason[reason].append(path)
        return [
            f"Left alone: {count(len(paths), 'file')} {reason} ({some(paths, 3)})."
            for reason, paths in by_reason.items()
        ]
