"""A run as its journal tells it. Status, resume, MLflow, reports and export all read this."""

import os
from dataclasses import dataclass, field, replace
from statistics import mean
from typing import Any

from landrace.core.budget import Budget
from landrace.core.errors import InputError, suggest
from landrace.core.journal import Event, Journal, is_run
from landrace.core.recipe import Recipe
from landrace.core.store import Store

Epoch = dict[str, float]
SCORES = {"macro_f1": "macro F1", "accuracy": "accuracy"}
# Far below the step between two scores, so that log loss only ever breaks a tie.
_TIE_BREAK = 1e-9


def checkpoint_name(training: str) -> str:
    return f"checkpoints/{training}.safetensors"


def predictions_name(training: str) -> str:
    return f"predictions/{training}.json"


@dataclass(eq=False)
class Training:
    """A candidate, a reference, or a repeat of a candidate with another seed."""

    id: str
    role: str
    recipe: Recipe
    parameters: int
    macs: int
    metric: str
    created: float
    threads: int
    latency_ms: float | None = None
    genes: dict[str, Any] = field(default_factory=dict)
    parents: list[str] = field(default_factory=list)
    fold: int = 0
    history: list[Epoch] = field(default_factory=list)
    running_to: int | None = None
    failure: str | None = None
    seconds: float = 0.0
    updated: float = 0.0
    cut_short: bool = False
    repeats: list["Training"] = field(default_factory=list)
    test: dict[str, Any] | None = None

    @property
    def family(self) -> str:
        return self.recipe.family

    @property
    def epochs(self) -> int:
        return len(self.history)

    @property
    def finished(self) -> bool:
        return self.epochs == self.recipe.epochs and not self.failure

    @property
    def val_score(self) -> float | None:
        return self.history[-1][f"val_{self.metric}"] if self.history and not self.failure else None

    def merit(self, epoch: Epoch) -> float:
        return epoch[f"val_{self.metric}"] - _TIE_BREAK * min(epoch["val_loss"], 100)

    @property
    def standing(self) -> tuple[int, float]:
        """Sorts by epochs first, so that scores meet only at equal epochs."""
        return (0, 0.0) if self.val_score is None else (self.epochs, self.merit(self.history[-1]))

    @property
    def seeds(self) -> list["Training"]:
        return [self, *(repeat for repeat in self.repeats if repeat.finished)]

    @property
    def mean_score(self) -> float:
        return mean(seed.val_score or 0.0 for seed in self.seeds)

    @property
    def mean_standing(self) -> tuple[int, float]:
        return self.standing[0], mean(seed.standing[1] for seed in self.seeds)

    @property
    def replayable_recipe(self) -> Recipe:
        """The recipe, with what the machine settled that also changes the weights."""
        parts = max((int(epoch.get("micro_batches", 1)) for epoch in self.history), default=1)
        return replace(self.recipe, threads=self.threads, micro_batches=parts)

    def size(self, measure: str) -> float:
        sizes = {"parameters": self.parameters, "macs": self.macs, "latency": self.latency_ms}
        return float(sizes[measure] or 0)


@dataclass
class RunState:
    store: Store
    head: Event = field(default_factory=dict)
    """The first entry: the run's id, command, settings, data and plan."""
    start: Event = field(default_factory=dict)
    """The latest start: its budget, workers, versions and MLflow settings."""
    trainings: dict[str, Training] = field(default_factory=dict)
    spent_seconds: float = 0.0
    spent_epochs: int = 0
    timeline: list[tuple[float, int, str, float]] = field(default_factory=list)
    """For each result: seconds and epochs spent, the training, and its score."""
    closing: bool = False
    finalists: dict[str, list[str]] | None = None
    new_seeds: dict[str, int] = field(default_factory=dict)
    """How many times each finalist of a family is retrained."""
    rounds: list[dict[str, str]] = field(default_factory=list)
    """The champions of each finals. Every round opens the test set."""
    crowned: bool = False
    ending: str | None = None
    reason: str = ""
    time: float = 0.0

    def __post_init__(self) -> None:
        self.journal = Journal(self.store)

    def refresh(self) -> bool:
        before = self.journal.length
        for event in self.journal.read_new():
            self.apply(event)
        return self.journal.length > before

    def apply(self, event: Event) -> None:
        self.spent_seconds, self.time = max(self.spent_seconds, event["spent"]), event["time"]
        match event["kind"]:
            case "created":
                self.head = event
            case "started":
                self.start, self.ending = event, None
                if event["extends"]:
                    self.closing, self.finalists, self.crowned = False, None, False
                    for training in self.trainings.values():
                        training.cut_short = False
            case "job":
                self._begin(event)
            case "epochs" | "result":
                self._advance(event)
            case "closing":
                self.closing = True
            case "finalists":
                self.finalists, self.new_seeds = event["finalists"], event["seeds"]
            case "champions":
                self.rounds.append(event["champions"])
                self.crowned = True
            case "tested":
                self.trainings[event["id"]].test = event["test"]
            case "ended":
                self.ending, self.reason = event["state"], event["reason"]

    def _begin(self, event: Event) -> None:
        if new := event.get("new"):
            fields = new | {"recipe": Recipe.from_dict(new["recipe"])}
            fields |= {"metric": self.metric, "threads": self.start["threads"]}
            made = Training(event["id"], created=event["time"], **fields)
            self.trainings[made.id] = made
            if made.role == "repeat":
                self.trainings[made.parents[0]].repeats.append(made)
        training = self.trainings[event["id"]]
        training.running_to = event["stop"]
        self.spent_epochs += event["stop"] - training.epochs

    def _advance(self, event: Event) -> None:
        training = self.trainings[event["id"]]
        training.history += event["epochs"]
        training.updated = event["time"]
        if event["epochs"]:
            # A test score belongs to the weights that earned it.
            training.test = None
        if event["kind"] == "epochs":
            return
        training.failure = event["failure"]
        training.seconds += event["seconds"]
        untrained = 0 if training.failure else (training.running_to or 0) - training.epochs
        # A job that no worker spent time on was cancelled by --finish.
        training.cut_short = untrained > 0 and event["seconds"] > 0
        self.spent_epochs -= untrained
        training.running_to = None
        if training.val_score is not None and training.role == "candidate":
            spent = (self.spent_seconds, self.spent_epochs)
            self.timeline.append((*spent, training.id, training.val_score))

    @property
    def settings(self) -> dict[str, Any]:
        return dict(self.head["settings"])

    @property
    def metric(self) -> str:
        return str(self.head["settings"].get("score", "macro_f1"))

    @property
    def classes(self) -> list[str]:
        return list(self.head["data"]["classes"])

    @property
    def budget(self) -> Budget | None:
        return Budget(**self.start["budget"]) if self.start.get("budget") else None

    def with_role(self, *roles: str) -> list[Training]:
        return [training for training in list(self.trainings.values()) if training.role in roles]

    def ranked(self, family: str | None = None) -> list[Training]:
        """The candidates that have a score, best first."""
        scored = [c for c in self.with_role("candidate") if c.val_score is not None]
        chosen = [c for c in scored if family in (None, c.family)]
        return sorted(chosen, key=lambda candidate: candidate.standing, reverse=True)

    @property
    def champions(self) -> dict[str, Training]:
        latest = self.rounds[-1] if self.rounds else {}
        return {family: self.trainings[name] for family, name in latest.items()}

    @property
    def winner(self) -> Training | None:
        return max(self.champions.values(), key=lambda c: c.mean_standing, default=None)

    def find(self, name: str) -> Training:
        if name not in self.trainings:
            listed = [training.id for training in self.ranked()[:8] + self.with_role("reference")]
            raise InputError(f"{self.store} has no candidate {name}. {suggest(name, listed)}")
        return self.trainings[name]


def run_beside(model: Store) -> Store:
    """The run of a `train` command, which holds photographs and so is not in the model folder."""
    if is_run(inside := Store(f"{model}/run")):
        # Where format 1 kept it. MLflow's database there holds absolute paths, so it stays.
        return inside
    if not model.folder and model.location.count("/") < 3:
        raise InputError(f"{model} is a whole bucket. Give a folder in it.")
    return Store(f"{os.path.abspath(model.folder) if model.folder else model}-run")


def read_run(location: str) -> RunState:
    state = RunState(Store(location))
    if not (state.store.folder and state.store.folder.is_file()):
        state.refresh()
        if not state.head and state.store.name and is_run(run := run_beside(state.store)):
            return read_run(str(run))
    if not state.head:
        raise InputError(f"{location} is not a run. Give the folder that was a search's --out.")
    return state
