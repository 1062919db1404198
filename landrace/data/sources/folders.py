"""Read labels and splits from the folders that images lie in."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from landrace.data.sources.listing import SPLITS, TRAIN, Entry, Listing, clean, split_named
from landrace.recipes.recipe import DataOptions

Placed = list[tuple[str, list[str]]]
"""Image paths, each with the folders still to be understood."""


def _tops(images: Placed) -> set[str]:
    return {clean(folders[0]) for _, folders in images if folders}


def _unwrap(images: Placed, classes: Collection[str] = ()) -> Placed:
    """Step through folders that only wrap the class folders."""
    while len(tops := _tops(images)) == 1 and tops.isdisjoint(classes):
        if sum(len(folders) > 1 for _, folders in images) <= len(images) / 2:
            break
        images = [(path, folders[1:]) for path, folders in images]
    return images


def _by_split(images: Placed) -> dict[str | None, Placed]:
    """Images under their split folder's name, or all under None if there are no such folders."""
    below: dict[str | None, Placed] = defaultdict(list)
    above: dict[str | None, Placed] = defaultdict(list)
    for path, folders in images:
        at = next((i for i, name in enumerate(folders) if split_named(name)), None)
        # A wrapper may itself be named like a split, as in `Training Data/test`.
        while at is not None and folders[at + 1 :] and split_named(folders[at + 1]):
            at += 1
        split = None if at is None else split_named(folders[at])
        below[split].append((path, folders if at is None else folders[at + 1 :]))
        above[split].append((path, folders[:at][-1:]))
    if any(len(_tops(_unwrap(below[split]))) > 1 for split in SPLITS):
        return below
    if len(_tops(above[TRAIN])) > 1 and len(above[None]) < len(images) / 2:
        return above
    return {None: images}


def read_folders(root: Path, paths: list[str], options: DataOptions) -> Listing:
    """`paths` are the images below `root`. Wrapper folders and split folders are not classes."""
    listing, classes = Listing(), set[str]()
    splits = _by_split([(path, path.split("/")[:-1]) for path in paths])
    if len(splits) > 1:
        listing.leave_alone(len(splits.pop(None, [])), "images outside the split folders")
    for split in (*SPLITS, None):
        images = _unwrap(splits.get(split, []), classes)
        tops = _tops(images)
        if split not in (TRAIN, None) and len(tops) < 2 and tops.isdisjoint(classes):
            listing.leave_alone(len(images), f"images in a {split} folder without labels")
            continue
        classes |= tops
        for path, folders in images:
            if not folders:
                listing.unlabelled.append((path, "not in a class folder"))
                continue
            label = clean(folders[0])
            group = f"{label}/{folders[1]}" if options.group_by_subfolder and folders[1:] else None
            listing.entries.append(Entry(path, f"{root}/{path}", label, split, group))
    return listing
