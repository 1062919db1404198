"""`split.json`: every image of a run, with its label, group and split."""

import json
from dataclasses import dataclass, field

from landrace.runs.layout import MANIFEST
from landrace.util.store import Store


@dataclass
class ImageRecord:
    """One readable image."""

    path: str
    label: str
    group: str
    split: str | None
    left_out: str | None
    """Why it has no split."""
    identity: str
    """A name for its pixels."""
    group_names: list[str] | None = None
    """The groups that the user put it in. Format 1 did not record these."""
    given_split: str | None = None
    """The split that the user put it in, with `train` for none. Format 1 did not record it."""
    near_training: bool = False
    """Whether it is a test image from a burst that the user's training split shares."""


@dataclass
class SkippedFile:
    """A file that is unreadable or has no label."""

    path: str
    reason: str


@dataclass
class Manifest:
    """The images are in the order of the rows of the image cache."""

    images: list[ImageRecord]
    skipped: list[SkippedFile]
    folds: list[list[str | None]] = field(default_factory=list)
    """Under cross-validation, the split of each image in each fold."""

    @classmethod
    def read(cls, store: Store) -> "Manifest":
        content = json.loads(store.read(MANIFEST))
        images = [ImageRecord(**image) for image in content["images"]]
        return cls(images, [SkippedFile(**f) for f in content["skipped"]], content.get("folds", []))

    def write(self, store: Store) -> None:
        # The standard library's JSON can hold a file name that is not valid Unicode.
        store.write(MANIFEST, json.dumps(self, default=vars).encode())
