"""One class for each kind of journal entry. docs/development.md says how to change one."""

from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from landrace.recipes.genes import Genome, StoredGene
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EarlierModel
from landrace.runs.plan import Plan
from landrace.runs.records import (
    Checkpoint,
    DataSummary,
    Epoch,
    Failure,
    ModelArtifact,
    Origin,
    Report,
    Role,
    TestResult,
)
from landrace.util.units import Budget


@dataclass(frozen=True)
class MirrorSettings:
    """The `mlflow:` section of a search file."""

    experiment: str | None = None
    model_name: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    register: bool = True
    photographs: bool = False


class Event(msgspec.Struct, tag_field="kind", kw_only=True, forbid_unknown_fields=True):
    """A journal entry. The recorder sets these fields."""

    time: float = 0.0
    spent: float = 0.0
    """Seconds of the budget used so far, over all starts."""
    gpu_seconds: float = 0.0


class Created(Event, tag="created"):
    """The run's head: everything that it was decided with."""

    id: str
    command: Literal["search", "train", "compare"]
    data: DataSummary
    settings: dict[str, Any] = {}
    """A search's settings, with the defaults as they were."""
    given: list[str] = []
    """The dotted names of the settings that the user gave."""
    budget: Budget | None = None
    plan: Plan | None = None
    recipes: dict[str, Recipe] = {}
    """What `train` or `compare` was asked to train, by name."""
    folds: int = 1
    earlier: EarlierModel | None = None


class Started(Event, tag="started"):
    """A driver took the run up."""

    budget: Budget | None
    extends: bool
    workers: int
    threads: int
    hardware: str = ""
    versions: dict[str, str] = {}
    mlflow: MirrorSettings = MirrorSettings()
    tracking_uri: str | None = None
    gpus: int = 0
    gpu_price: float | None = None
    """For an hour."""


@dataclass(frozen=True)
class NewTraining:
    """What the first job of a training says about it."""

    role: Role
    recipe: Recipe
    parameters: int
    macs: int
    genes: Genome = field(default_factory=dict)
    parents: tuple[str, ...] = ()
    latency_ms: float | None = None
    fold: int = 0
    origin: Origin | None = None
    members: tuple[Checkpoint, ...] = ()
    """Of an ensemble."""


class JobStarted(Event, tag="job"):
    """A training was sent to be trained up to `stop` epochs."""

    id: str
    stop: int
    new: NewTraining | None = None


class EpochsDone(Event, tag="epochs"):
    """Epochs of a long job that is still running."""

    id: str
    epochs: list[Epoch]


class JobFinished(Event, tag="result"):
    """A job came back. With too few epochs and no failure, it ran out of time or was cancelled."""

    id: str
    epochs: list[Epoch]
    failure: Failure | None
    seconds: float
    cancelled: bool = False


class EvolutionClosed(Event, tag="closing"):
    """No more candidates will be bred."""

    reason: str = ""
    """The stop rule that was met, if one was."""


class FinalistsChosen(Event, tag="finalists"):
    """Each family's finalists, and how many times each of them is retrained."""

    finalists: dict[str, list[str]]
    seeds: dict[str, int]


class ChampionsChosen(Event, tag="champions"):
    """The champion of each family. Only now may the test set be opened."""

    champions: dict[str, str]
    winner: str | None = None
    """By default, the champion with the best mean validation score."""
    single: str | None = None
    """The best of the champions that are not ensembles."""
    notes: list[str] = []
    """Why it won, in sentences."""


class Tested(Event, tag="tested"):
    """A model met the test set."""

    id: str
    model: ModelArtifact
    test: TestResult
    predictions: str
    """The file in the run that holds its answers."""
    latency_ms: float | None = None
    """Of PyTorch, for one image on the worker."""


class EarlierTested(Event, tag="earlier tested"):
    """The model that the run continues from met the test set."""


class Ended(Event, tag="ended"):
    """A driver stopped."""

    state: Literal["finished", "interrupted", "failed"]
    reason: str = ""


class TuningCreated(Event, tag="tuning"):
    """The head of a run that tunes a user's own training."""

    id: str
    name: str
    space: dict[str, StoredGene]
    rungs: tuple[int, ...]
    """The last is the epochs of a full training."""
    strategy: str
    seed: int
    budget: Budget

    @property
    def command(self) -> str:
        return "tune"


class CodeStored(Event, tag="code"):
    """The user's code, as the jobs from here on run it."""

    archive: str
    """Its file in the run."""
    fingerprints: dict[str, str]
    """For each of its files."""


class TuningJobStarted(Event, tag="tuning job"):
    """A candidate was sent to the user's function, to be trained up to `stop` epochs."""

    id: str
    stop: int
    genes: Genome = {}
    """Of its first job."""
    parents: tuple[str, ...] = ()


class TuningJobFinished(Event, tag="tuning result"):
    """The user's function returned or failed. With neither reports nor failure, it never ran."""

    id: str
    reports: list[Report] = []
    failure: Failure | None = None
    traceback: str = ""
    seconds: float = 0.0
    folder_bytes: int = 0


AnyEvent = (
    Created
    | TuningCreated
    | CodeStored
    | TuningJobStarted
    | TuningJobFinished
    | Started
    | JobStarted
    | EpochsDone
    | JobFinished
    | EvolutionClosed
    | FinalistsChosen
    | ChampionsChosen
    | Tested
    | EarlierTested
    | Ended
)
