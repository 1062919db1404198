"""A dataset's photographs in one file, which is quick to send to another machine."""

import json
import os
from collections.abc import Sequence
from mmap import ACCESS_READ, mmap
from pathlib import Path

from landrace.data.cache import CachedImage, cache_key
from landrace.util.cache_folder import cache_folder
from landrace.util.files import atomic_write, require_space
from landrace.util.seeds import digest


def packed_bytes(images: Sequence[CachedImage]) -> int:
    return sum(os.path.getsize(image.file) for image in images)


def pack_images(images: Sequence[CachedImage]) -> Path:
    """The files as they are, one after another, and then a line that lists them."""
    times = digest(*(os.path.getmtime(image.file) for image in images))
    path = cache_folder("images") / f"{cache_key(images)}-{times[:8]}.photographs"
    if not path.exists():
        require_space(path.parent, packed_bytes(images), "A copy of the photographs")
        with atomic_write(path) as scratch, scratch.open("wb") as file:
            listed = []
            for image in images:
                span = file.tell(), file.write(Path(image.file).read_bytes())
                listed.append((image.identity, image.profile, span))
            file.write(b"\n" + json.dumps(listed).encode())
    return path


def packed_images(path: Path) -> list[CachedImage]:
    with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
        listed = json.loads(content[content.rfind(b"\n") :])
    return [CachedImage(str(path), name, profile, tuple(span)) for name, profile, span in listed]
