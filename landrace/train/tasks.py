"""What passes between the driver and a worker."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

from landrace.data.cache import Rows
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EarlierModel
from landrace.runs.records import Checkpoint, Epoch, Failure, ModelArtifact, TestResult
from landrace.train.shared_files import SharedFile, new_scratch


@dataclass(frozen=True, eq=False)
class WorkerContext:
    """What every job of a run needs. It is sent to each worker once."""

    run: str
    classes: list[str]
    folds: list[dict[str, Rows]]
    images: dict[Shape, SharedFile]
    weights: dict[str, SharedFile]
    gpu: bool
    threads: int
    earlier: EarlierModel | None = None
    """Its file is among the `weights`, under its name."""
    scratch: str = field(default_factory=new_scratch)

    def files(self) -> list[SharedFile]:
        return [*self.images.values(), *self.weights.values()]


@dataclass(frozen=True, kw_only=True)
class Task:
    """Anything that is sent to a worker."""

    training: str
    recipe: Recipe
    fold: int = 0
    micro_batches: int = 1
    """The least number of parts to split a batch into."""


@dataclass(frozen=True, kw_only=True)
class TrainTask(Task):
    """A job: train up to `stop` epochs."""

    stop: int
    start: Checkpoint | None = None
    """Of any training with this network. A later checkpoint of its own, from a lost job, wins."""
    seconds: float = math.inf
    """Start no epoch that would end later than this. Zero only reads the checkpoint."""


@dataclass(frozen=True, kw_only=True)
class TestTask(Task):
    """Score a model on the test split, and keep its answers in the run."""

    __test__: ClassVar = False  # Despite its name, this is not for pytest.

    model: ModelArtifact
    picture_mistakes: bool = False
    member_predictions: tuple[str, ...] = ()
    """For an ensemble, the files of its members' own tests."""


@dataclass(frozen=True, kw_only=True)
class EarlierTestTask(Task):
    """Keep the earlier model's answers on the test split in the run."""


@dataclass(frozen=True, kw_only=True)
class CombineTask(Task):
    """An ensemble's one job: calibrate and score the mean of its members' validation answers."""

    members: tuple[Checkpoint, ...]
    temperatures: tuple[float, ...]


@dataclass
class TaskResult:
    """What a worker sends back."""

    history: list[Epoch] = field(default_factory=list)
    """From the first epoch, not only this job's."""
    seconds: float = 0.0
    failure: Failure | None = None
    test: TestResult | None = None
    latency_ms: float | None = None


@dataclass
class Heartbeat:
    """A task's signs of life, which the driver watches."""

    beats: int = 0
    history: list[Epoch] = field(default_factory=list)
    waiting: bool = False
    """A transfer is under way, which has time limits of its own."""

    def beat(self) -> None:
        self.beats += 1

    @contextmanager
    def while_waiting(self) -> Iterator[None]:
        self.waiting = True
        try:
            yield
        finally:
            self.waiting = False


Perform = Callable[[Task, WorkerContext, Heartbeat], TaskResult]
"""What a worker does with a task: `landrace.train.worker.perform`, or a test's own."""
