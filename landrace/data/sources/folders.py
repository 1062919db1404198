"""What the folders that images lie in say about them."""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from landrace.data.files import stem_of
from landrace.data.sources import names
from landrace.data.sources.columns import choices
from landrace.data.sources.listing import TEST, TRAIN, VALIDATION
from landrace.util.errors import InputError, some

OUTER, INNER, BOTH = FOLDER_CHOICES = ("folders", "subfolders", "folders_and_subfolders")
_HEALTHY = re.compile(r"healthy|diseased")
_RENDERING = re.compile(r"colou?r|gr[ae]y(scale)?|segmented|(un)?augmented|original|resized|raw")

Placed = dict[str, list[str]]
"""Image paths, each with the folders still to be understood."""


@dataclass
class Folders:
    """For each image, what its path says."""

    named: Placed = field(default_factory=dict)
    """The folder that may be its class, and those below that."""
    splits: dict[str, str] = field(default_factory=dict)
    folds: dict[str, str] = field(default_factory=dict)
    set_aside: dict[str, str] = field(default_factory=dict)
    """Why its folder gives it no class."""

    @property
    def classes(self) -> set[str]:
        return _tops(self.named)

    @property
    def are_batches(self) -> bool:
        """Whether they are named for days, places or cameras, which is weak evidence of classes."""
        return sum(map(names.is_batch_folder, self.classes)) > len(self.classes) / 2

    def labels(self, choice: str | None) -> dict[str, str]:
        levels = {INNER: slice(1, 2), BOTH: slice(0, 2)}.get(choice or OUTER, slice(0, 1))
        return {path: "/".join(own[levels]) for path, own in self.named.items() if own[levels]}


def _tops(images: Placed) -> set[str]:
    return {folders[0] for folders in images.values() if folders}


def _unwrap(images: Placed, classes: Collection[str] = ()) -> Placed:
    """Step through folders that only wrap the class folders."""
    while len(tops := _tops(images)) == 1 and tops.isdisjoint(classes):
        if sum(len(folders) > 1 for folders in images.values()) <= len(images) / 2:
            break
        images = {path: folders[1:] for path, folders in images.items()}
    return images


def _by_split(paths: list[str], found: Folders) -> dict[str | None, Placed]:
    """Each split's images, with the folders that are not named for a split, a fold or images."""
    spelled = {name for path in paths for name in os.path.dirname(path).split("/")} - {""}
    split_of, fold_of = names.splits_among(spelled), {n: names.fold_named(n) for n in spelled}
    plain = {n: names.clean(n) for n in spelled if not (n in split_of or fold_of[n])}
    plain = {name: tidy for name, tidy in plain.items() if not names.is_images_folder(name)}
    below: dict[str | None, Placed] = defaultdict(dict)
    around: dict[str | None, Placed] = defaultdict(dict)
    for path in paths:
        folders = path.split("/")[:-1]
        # A wrapper may itself be named like a split, as in `Training Data/test`.
        at = max((i for i, name in enumerate(folders) if name in split_of), default=-1)
        if split := split_of[folders[at]] if at >= 0 else None:
            found.splits[path] = split
        if fold := next(filter(None, map(fold_of.get, folders)), None):
            found.folds[path] = fold
        below[split][path] = [plain[name] for name in folders[at + 1 :] if name in plain]
        around[split][path] = [plain[name] for name in folders if name in plain]
    inside_splits = any(split and len(_tops(_unwrap(own))) > 1 for split, own in below.items())
    return below if inside_splits else around


def read_folders(paths: list[str]) -> Folders:
    """Wrappers, and folders that are named for splits, folds or images, are not classes."""
    found, classes = Folders(), set[str]()
    splits = _by_split(paths, found)
    if len(_tops(_unwrap(splits[TRAIN]))) > 1:
        found.set_aside |= dict.fromkeys(splits.pop(None, {}), "outside the split folders")
    for split in (None, TRAIN, VALIDATION, TEST):
        images = _unwrap(splits[split], classes)
        tops = {top for top in _tops(images) if not names.means_no_label(top)}
        if split and len(tops) < 2 and tops.isdisjoint(classes):
            found.set_aside |= dict.fromkeys(images, f"in a {split} folder without labels")
            continue
        classes |= tops
        for path, folders in images.items():
            if folders and folders[0] in tops:
                found.named[path] = folders
            elif folders:
                found.set_aside[path] = f"in the folder {folders[0]}, which is no class"
    return found


def _subfolders(images: Placed) -> dict[str, set[str]]:
    """Each top folder's subfolders, if they are not named for days, plants or numbers."""
    pairs = {tuple(folders[:2]) for folders in images.values() if folders[1:]}
    below: dict[str, set[str]] = {}
    for top, sub in sorted(pairs):
        if not (names.is_batch_folder(sub) or sub.isdecimal()):
            below.setdefault(top, set()).add(sub)
    return below


def check_renderings(root: Path, paths: list[str]) -> None:
    """Refuse sister folders that hold the same leaves in colour, in grey and so on."""
    images = _unwrap({path: path.split("/")[:-1] for path in paths})
    splits = names.splits_among(_tops(images))
    below = {top: subs for top, subs in _subfolders(images).items() if top not in splits}
    if len(below) < 2 or len(set.intersection(*below.values())) < 2:
        return
    shots = defaultdict(set)
    for path, folders in images.items():
        if folders and folders[0] in below and not re.fullmatch(r"\D{0,6}\d+", stem_of(path)):
            shots[folders[0]].add((*folders[1:], stem_of(path)))
    shared = len(set.intersection(*shots.values())) if len(shots) > 1 else 0
    by_name = sum(bool(_RENDERING.match(names.plain_name(top))) for top in below) > 1
    if by_name or shared > 0.8 * len(images) / len(below):
        path, folders = next(item for item in images.items() if item[1][:1] == [min(below)])
        first = "/".join(path.split("/")[: -len(folders)])
        raise InputError(
            f"{root} holds several renderings of one set of images: {some(below)}. "
            f"Give one of them as DATA, or choose it with {choices('image_folder', [first])}"
        )


def check_levels(root: Path, folders: Folders) -> list[str]:
    """Refuse class folders whose subfolders are as likely to be the classes. Returns notes."""
    below, classes = _subfolders(folders.named), folders.classes
    for top, own_subs in below.items():
        if len(own_subs & classes - {top}) > 1:
            example = next(path for path, own in folders.named.items() if own[0] == top)
            inner = "/".join(example.split("/")[: -len(folders.named[example])])
            raise InputError(
                f"{root}: {inner} holds the class folders again, with other files. "
                "Give one of the two sets as DATA, or remove the other."
            )
    subs = sorted({sub for own in below.values() for sub in own})
    if len(subs) < 2:
        return []
    if any(map(_HEALTHY.search, map(str.lower, subs))) and not any(
        map(_HEALTHY.search, map(str.lower, classes))
    ):
        raise InputError(
            f"{root}: the classes could be the folders ({some(sorted(classes))}) or their "
            f"subfolders ({some(subs)}). Choose with {choices('labels_from', FOLDER_CHOICES)}"
        )
    return [
        f"The subfolders of the classes ({some(subs)}) are not classes themselves. "
        f"To make them so, add {choices('labels_from', FOLDER_CHOICES[1:])}"
    ]
