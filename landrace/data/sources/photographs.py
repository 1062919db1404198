"""Tell a folder's photographs from its masks, its figures and a second copy of itself."""

import filecmp
import os
import re
from collections import Counter, defaultdict
from pathlib import Path
from statistics import median

from landrace.data.files import images_among, is_image_name, without_suffix
from landrace.data.sources.listing import Listing
from landrace.data.sources.names import is_images_folder, plain_name, splits_among

MASKS = "of masks"
_MASK_FOLDER = re.compile(r"\w*masks|segmentation(s|class|object)?|groundtruths?|gt|annotations")
_MASK_FOLDER_BESIDE_IMAGES = re.compile(r"mask|labels?")
_MASK_FILE = re.compile(r"(.+)[ _-](mask|seg|label|gt)", re.IGNORECASE)
_FIGURES_FOLDER = re.compile(
    r"docs?|figures|plots|charts|assets|previews?|thumb(nail)?s|results|outputs?|reports?"
)
_COPY_WITHIN = 3


def _same_files(root: Path, pairs: list[tuple[str, str | None]]) -> bool:
    """All must agree in size, and a few in content."""
    try:
        paths = [(root / own, root / twin) for own, twin in pairs if twin]
        return (
            len(paths) == len(pairs)
            and all(a.stat().st_size == b.stat().st_size for a, b in paths)
            and all(filecmp.cmp(a, b, shallow=False) for a, b in paths[:: len(paths) // 4 + 1])
        )
    except OSError:
        return False


def _repeated_folders(root: Path, images: list[str]) -> list[str]:
    """Folders whose files are all in their parent or in a sister, under the same paths."""
    below = defaultdict(list)
    for path in images:
        parts = path.split("/")
        for depth in range(1, min(len(parts), _COPY_WITHIN + 1)):
            below["/".join(parts[:depth])].append("/".join(parts[depth:]))
    spelled = {path.casefold(): path for path in images}
    splits = splits_among(map(os.path.basename, below))
    first_with: dict[tuple[str, str], str] = {}
    repeated: list[str] = []
    for folder, inside in sorted(below.items()):
        parent, name = os.path.split(folder)
        # A flat folder that repeats another is a class with conflicting labels, and no wrapper.
        wraps = len(set(map(os.path.dirname, inside))) > 1 or name == os.path.basename(parent)
        if not wraps or name in splits or folder.startswith(tuple(repeated)):
            continue
        sister = first_with.setdefault((parent, min(map(str.casefold, inside))), folder)
        for other in {parent, sister} - {folder}:
            pairs = [
                (f"{folder}/{p}", spelled.get(os.path.join(other, p).casefold())) for p in inside
            ]
            if _same_files(root, pairs):
                repeated.append(f"{folder}/")
    return repeated


def _masks(images: list[str]) -> list[str]:
    folders = {os.path.dirname(path) for path in images}
    names = {name for folder in folders for name in folder.split("/")}
    masks = {name for name in names if _MASK_FOLDER.fullmatch(plain_name(name))}
    if any(map(is_images_folder, names)):
        masks |= {name for name in names if _MASK_FOLDER_BESIDE_IMAGES.fullmatch(plain_name(name))}
    shots = set(map(without_suffix, images))
    return [
        path
        for path in images
        if not masks.isdisjoint(path.split("/")[:-1])
        or ((named := _MASK_FILE.fullmatch(without_suffix(path))) and named[1] in shots)
    ]


def _figures(images: list[str]) -> list[str]:
    names = {name for path in images for name in path.split("/")[:-1]}
    folders = {name for name in names if _FIGURES_FOLDER.fullmatch(plain_name(name))}
    found = [path for path in images if not folders.isdisjoint(path.split("/")[:-1])]
    usual = median(Counter(map(os.path.dirname, images)).values()) if found else 0
    # A folder as large as the others may be a class, whatever its name.
    return found if len(found) < min(usual / 2, len(images) / 5) else []


def find_photographs(root: Path, files: list[str], listing: Listing) -> list[str]:
    """The images that may have labels. The listing accounts for the others."""
    images = images_among(files)
    raw = {*filter(is_image_name, files)} - {*images}
    listing.leave_alone(sorted(raw), "in a raw format, beside a readable copy")
    for folder in _repeated_folders(root, images):
        repeats = (path for path in files if path.startswith(folder))
        listing.leave_alone(repeats, f"in {folder[:-1]}, which repeats the rest")
    masks = _masks(images)
    # Masks are of other images, so a wrapper folder may have any name.
    listing.leave_alone(masks if len(masks) < len(images) else [], MASKS)
    listing.leave_alone(_figures(images), "in a folder of figures")
    return [path for path in images if path not in listing.left_alone]
