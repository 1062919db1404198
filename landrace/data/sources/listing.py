"""What a source of data says about its images, before any of them is opened."""

import re
import unicodedata
from dataclasses import dataclass, field

TRAIN, VALIDATION, TEST = SPLITS = ("train", "validation", "test")
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_SPLIT_SUFFIX = re.compile(r"[ _-]?(images?|imgs?|set|data|labels?)$")


def clean(text: str) -> str:
    """One spelling for text that looks the same: composed accents and no outer spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip().strip("\u200b\ufeff")


def split_named(name: str) -> str | None:
    """The split that a folder, file or cell stands for, as in `Valid` or `train_images`."""
    return _SPLIT_NAMES.get(_SPLIT_SUFFIX.sub("", name.strip().lower()))


@dataclass(slots=True)
class Entry:
    """One labelled image, as its source lists it. `file` is the path to open."""

    path: str
    """As shown to the user, relative to DATA's folder."""
    file: str
    label: str
    split: str | None = None
    group: str | None = None
    """From a table's column, or from a subfolder."""
    pattern_group: str | None = None
    """From the file's name, by `group_pattern`."""
    source: int = 0
    """Which source of a description this is from. Each source names its own groups."""
    may_move_to: tuple[str, ...] = ()
    """The splits that this training image may be drawn into, because its source has none."""

    @property
    def group_names(self) -> list[str]:
        """Each name that the user gave this image's group, with where it came from."""
        names = {"group": self.group, "pattern": self.pattern_group}
        return [f"{kind}:{name}" for kind, name in names.items() if name]


@dataclass
class Listing:
    """What the reader of any layout returns. `notes` are sentences for the user."""

    entries: list[Entry] = field(default_factory=list)
    unlabelled: list[tuple[str, str]] = field(default_factory=list)
    """Images that are listed as skipped for want of a label, each with the reason."""
    notes: list[str] = field(default_factory=list)

    def extend(self, other: "Listing") -> None:
        self.entries += other.entries
        self.unlabelled += other.unlabelled
        self.notes += other.notes

    def leave_alone(self, count: int, what: str) -> None:
        """Note that `count` files are ignored, without listing each of them as skipped."""
        if count:
            self.notes.append(f"Left alone: {count:,} {what}.")
