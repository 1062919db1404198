"""What passes between the driver and a worker."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol
from uuid import uuid4

from filelock import FileLock

from landrace.core.cache_folder import cache_folder
from landrace.core.files import require_space
from landrace.core.recipe import Recipe
from landrace.core.state import Epoch
from landrace.core.store import Store
from landrace.data.cache import Rows


@dataclass(frozen=True)
class SharedFile:
    """A cache or weights file of the driver's, which other nodes fetch once through the run."""

    path: Path
    name: str
    size: int

    @property
    def key(self) -> str:
        return f"inputs/{self.name}"

    def present(self) -> Path | None:
        for path in (self.path, cache_folder("fetched") / self.name):
            if path.is_file() and path.stat().st_size == self.size:
                return path
        return None

    def fetch(self, store: Store) -> Path:
        target = cache_folder("fetched") / self.name
        with FileLock(f"{target}.lock"):
            if path := self.present():
                return path
            require_space(target.parent, self.size, f"A copy of {self.name}")
            store.download(self.key, target)
        return target


@dataclass(frozen=True, eq=False)
class Workshop:
    """What every job of a run needs. It is sent to each worker once."""

    run: str
    classes: list[str]
    folds: list[dict[str, Rows]]
    images: dict[int, SharedFile]
    weights: dict[str, SharedFile]
    gpu: bool
    threads: int
    scratch: str = field(default_factory=lambda: f"inputs/{uuid4().hex}")
    """A folder in the run for what nodes tell each other during this start."""

    def files(self) -> list[SharedFile]:
        return [*self.images.values(), *self.weights.values()]

    def remove_inputs(self) -> None:
        """Remove the nodes' copies from the run, by name, since a user may keep files there too."""
        store = Store(self.run)
        for file in self.files():
            store.delete(file.key)
        if store.folder:
            with suppress(OSError):
                (store.folder / "inputs").rmdir()


@dataclass(frozen=True)
class Order:
    kind: Literal["train", "test"]
    id: str
    recipe: Recipe
    stop: int
    fold: int = 0
    seconds: float = float("inf")
    """Start no epoch that would end later than this. Zero only reads the checkpoint."""
    micro_batches: int = 1
    """The least number of parts to split a batch into."""
    stream_images: bool = False
    """Keep no images on the device, to leave its memory to the network."""
    in_detail: bool = False
    """For a test: also picture the mistakes."""


@dataclass
class Outcome:
    history: list[Epoch] = field(default_factory=list)
    """From the first epoch, not only this job's."""
    seconds: float = 0.0
    checkpoint_bytes: int = 0
    failure: str | None = None
    """Why the candidate failed."""
    fault: str | None = None
    """Why the run cannot go on. The candidate is not to blame."""
    test: dict[str, Any] | None = None


@dataclass
class Pulse:
    """A job's signs of life, which the driver watches."""

    beats: int = 0
    history: list[Epoch] = field(default_factory=list)
    waiting: bool = False
    """A transfer is under way, which has time limits of its own."""

    def beat(self) -> None:
        self.beats += 1


Perform = Callable[[Order, Workshop, Pulse], Outcome]


class Schedule(Protocol):
    def next(self) -> Order | None:
        """A job for a free worker. None, while no job is out, ends the run."""

    def progress(self, order: Order, history: list[Epoch]) -> None: ...

    def finish(self, order: Order, outcome: Outcome) -> None: ...
