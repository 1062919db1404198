"""`seen.json`: the images that a model has met, as hashes that give nothing away."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from landrace.runs.manifest import ImageRecord
from landrace.util.seeds import digest

_SPLITS = ("train", "validation", "test")


@dataclass
class Seen:
    """Hashes of the pixels in each split, and of the names of the user's groups."""

    train: list[str]
    validation: list[str]
    train_groups: list[str] = field(default_factory=list)
    validation_groups: list[str] = field(default_factory=list)
    run: str = ""
    """The run's id, which also salts the hashes of the groups' names."""
    test: list[str] = field(default_factory=list)
    test_groups: list[str] = field(default_factory=list)
    earlier: list["Seen"] = field(default_factory=list)
    """Of each model that this one was continued from, however long ago."""
    follows_a_model: bool = False
    """Whether its run kept the split of an earlier model."""

    @classmethod
    def of(cls, run: str, images: Iterable[ImageRecord]) -> "Seen":
        seen, images = cls([], [], run=run), list(images)
        for split in _SPLITS:
            part = [image for image in images if image.split == split]
            names = {name for image in part for name in image.group_names or ()}
            setattr(seen, split, sorted({image.identity for image in part}))
            setattr(seen, f"{split}_groups", sorted(digest(run, name) for name in names))
        return seen

    def groups_met(self, images: Sequence[ImageRecord], by_name: bool = True) -> dict[str, str]:
        """For each group with a known image or name, the first split that the model met it in."""
        met: dict[str, str] = {}
        for split in _SPLITS:
            for model in (self, *self.earlier):
                pixels = set(getattr(model, split))
                names = set(getattr(model, f"{split}_groups") if by_name else ())
                for image in images:
                    hashed = (digest(model.run, name) for name in image.group_names or ())
                    if image.identity in pixels or (names and not names.isdisjoint(hashed)):
                        met.setdefault(image.group, split)
        return met
