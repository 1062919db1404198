"""The driver's files that other nodes need, which they fetch once through the run."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from filelock import FileLock

from landrace.data.cache import build_cache
from landrace.data.packed import packed_images
from landrace.recipes.layers import Shape
from landrace.util.cache_folder import cache_folder
from landrace.util.files import require_space
from landrace.util.store import Store

INPUTS = "inputs/landrace"
"""A user may keep files of their own in `inputs`."""


def new_scratch() -> str:
    """A folder in the run for what nodes tell each other during one start."""
    return f"{INPUTS}/{uuid4().hex}"


def remove_inputs(store: Store) -> None:
    """And any upload that was cut off, if the bucket's rules let us list those."""
    store.delete(INPUTS)
    store.remove_if_empty("inputs")
    with suppress(OSError):
        store.abort_uploads()


@dataclass(frozen=True)
class SharedFile:
    """A file of cached images or of weights."""

    path: Path
    name: str
    size: int

    @classmethod
    def of(cls, path: Path) -> "SharedFile":
        return cls(path, path.name, path.stat().st_size)

    @property
    def key(self) -> str:
        return f"{INPUTS}/{self.name}"

    @property
    def sent(self) -> "SharedFile":
        """What goes through the run for its sake."""
        return self

    def present(self) -> Path | None:
        """Where this node has it, if it does."""
        for path in (
            self.path,
            *(cache_folder(part) / self.name for part in ("fetched", "images")),
        ):
            if path.is_file() and path.stat().st_size == self.size:
                return path
        return None

    def fetch(self, store: Store) -> Path:
        """Get it, unless another worker of this node has."""
        with FileLock(cache_folder("fetched") / f"{self.name}.lock"):
            return self.present() or self._get(store)

    def _get(self, store: Store) -> Path:
        target = cache_folder("fetched") / self.name
        require_space(target.parent, self.size, f"A copy of {self.name}")
        store.download(self.key, target)
        return target


@dataclass(frozen=True)
class DecodedImages(SharedFile):
    """A cache file that each node makes for itself, from photographs that are far smaller."""

    shape: Shape
    photographs: SharedFile

    @property
    def sent(self) -> SharedFile:
        return self.photographs

    def _get(self, store: Store) -> Path:
        images = packed_images(self.photographs.fetch(store))
        return build_cache(images, [self.shape])[self.shape]


class Context(Protocol):
    """What a pool needs to know of a run to get its nodes ready."""

    @property
    def run(self) -> str: ...

    @property
    def scratch(self) -> str: ...

    def files(self) -> Sequence[SharedFile]: ...
