"""Lay out files for the readers. Listing opens no image, so a few bytes stand for each."""

import csv
import io

from landrace.data.sources.detect import list_images
from landrace.recipes.recipe import DataOptions

CLASSES = ("healthy", "rust", "spot")
PHOTOS = [
    (n, CLASSES[n // 10], (["train"] * 6 + ["validation"] * 2 + ["test"] * 2)[n % 10])
    for n in range(30)
]
"""Each one's number, label and split."""


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def photos(where, only=None):
    """`where` is a path with {n}, {label} and {split} in it."""
    chosen = (photo for photo in PHOTOS if only in (None, photo[2]))
    return {where.format(n=n, label=c, split=s): f"photo {n}" for n, c, s in chosen}


def table(header, row, only=None):
    """`row` is a line like `where`, which may also have {code}, {leaf}, {fold} and {odd}."""
    file = io.StringIO()
    rows = [
        row.format(n=n, label=c, split=s, code=n // 10, leaf=n // 2, fold=n % 3, odd=n % 2).split(
            ","
        )
        for n, c, s in PHOTOS
        if only in (None, s)
    ]
    csv.writer(file).writerows([header.split(",")] * bool(header) + rows)
    return file.getvalue()


def listed(data, **options):
    return list_images(str(data), DataOptions(**options))


def by_number(listing, fact):
    """Something about each listed photo, by the number that its file holds."""
    found = {}
    for entry in listing.entries:
        with open(entry.file) as file:
            found[int(file.read().split()[1])] = getattr(entry, fact)
    assert len(found) == len(listing.entries)
    return found
