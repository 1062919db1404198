"""A run as its journal tells it. Status, resume, MLflow, reports and export all read this."""

import os
from typing import Any

from landrace.recipes.recipe import Recipe
from landrace.runs.base_state import BaseState
from landrace.runs.events import (
    ChampionsChosen,
    Created,
    EarlierTested,
    EpochsDone,
    Event,
    FinalistsChosen,
    JobFinished,
    JobStarted,
    Started,
    Tested,
    TuningCreated,
)
from landrace.runs.journal import Journal, is_run
from landrace.runs.plan import Plan
from landrace.runs.records import Origin, Role
from landrace.runs.training import Training
from landrace.runs.tuning import TuningState
from landrace.util.errors import InputError, suggest
from landrace.util.pareto import pareto_front
from landrace.util.store import Store


class RunState(BaseState):
    """Of a search, training or comparison of image classifiers."""

    head: Created

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        self.trainings: dict[str, Training] = {}
        self.leaders: dict[str, Training] = {}
        """The candidate of each family that stands highest."""
        self.finalists: FinalistsChosen | None = None
        self.champions_chosen = False
        self.rounds: list[dict[str, str]] = []
        """The champions of each finals. Every round opens the test set."""
        self.latest_choice: ChampionsChosen | None = None
        self.earlier_tested = False
        self.first_of_round = 0
        """How many trainings there were when the search was last extended."""

    def apply(self, event: Event) -> None:
        super().apply(event)
        match event:
            case Started(extends=True):
                self._extend()
            case JobStarted():
                self._start_job(event)
            case EpochsDone():
                self._add_epochs(event)
            case JobFinished():
                self._finish_job(event)
            case FinalistsChosen():
                self.finalists = event
            case ChampionsChosen():
                self.rounds.append(event.champions)
                self.latest_choice = event
                self.champions_chosen = True
            case Tested():
                self.trainings[event.id].tests[event.model] = event
            case EarlierTested():
                self.earlier_tested = True

    def _extend(self) -> None:
        self.first_of_round = len(self.trainings)
        self.finalists, self.champions_chosen = None, False
        for training in self.trainings.values():
            training.timed_out = False

    def _start_job(self, event: JobStarted) -> None:
        if event.new:
            settled: dict[str, Any] = {
                "metric": self.metric,
                "threads": self.start.threads,
                "created": event.time,
            }
            made = self.trainings[event.id] = Training(event.id, **vars(event.new) | settled)
            if made.role is Role.REPEAT:
                self.trainings[made.parents[0]].repeats.append(made)
            elif made.evolved:
                made.is_trial = self.plan.has_trials
                self.population.add(made)
        training = self.trainings[event.id]
        training.running_to = event.stop
        # Combining networks trains nothing.
        self.spent_epochs += 0 if training.members else event.stop - training.epochs
        if training.evolved:
            self.population.job_started(event.stop - training.epochs)

    def _add_epochs(self, event: EpochsDone | JobFinished) -> Training:
        training = self.trainings[event.id]
        training.add_epochs(event.epochs)
        training.updated = event.time
        return training

    def _finish_job(self, event: JobFinished) -> None:
        training = self._add_epochs(event)
        stop, training.running_to = training.running_to or 0, None
        training.failure = event.failure
        training.seconds += event.seconds
        untrained = 0 if event.failure else stop - training.epochs
        training.timed_out = untrained > 0 and not event.cancelled
        self.spent_epochs -= 0 if training.members else untrained
        if training.evolved and (event.epochs or event.failure):
            self.population.results.append((training, stop - untrained))
        if training.role is not Role.CANDIDATE:
            return
        self._update_leader(training)
        if training.val_score is not None and event.epochs:
            self._add_score(training.id, training.val_score)

    def _update_leader(self, training: Training) -> None:
        family = training.family
        leader = self.leaders.get(family)
        if leader is training and training.failure:
            del self.leaders[family]
            if others := self.ranked(family):
                self.leaders[family] = others[0]
        elif training.standing > (leader.standing if leader else (0, 0.0)):
            self.leaders[family] = training

    @property
    def plan(self) -> Plan:
        """Of a search."""
        assert self.head.plan
        return self.head.plan

    @property
    def metric(self) -> str:
        return str(self.head.settings.get("score", "macro_f1"))

    @property
    def second_objective(self) -> str | None:
        """The size that a search minimizes as well, if any."""
        return self.head.settings.get("minimize")

    @property
    def classes(self) -> list[str]:
        return list(self.head.data.classes)

    @property
    def earlier_networks(self) -> list[Recipe]:
        """Those of the model that the run continues from, while it has yet to be tested."""
        earlier = None if self.earlier_tested else self.head.earlier
        return list(earlier.networks.values()) if earlier else []

    @property
    def epochs_done(self) -> int:
        return sum(training.epochs for training in list(self.trainings.values()))

    def with_role(self, *roles: Role) -> list[Training]:
        # A copy, since the terminal's thread reads while the driver's thread adds.
        return [training for training in list(self.trainings.values()) if training.role in roles]

    @property
    def candidates(self) -> list[Training]:
        return self.with_role(Role.CANDIDATE)

    @property
    def references(self) -> list[Training]:
        return self.with_role(Role.REFERENCE)

    @property
    def fine_tunes(self) -> list[Training]:
        """The leaders' long trainings since the search was last extended, less any too slow."""
        recent = list(self.trainings.values())[self.first_of_round :]
        return [t for t in recent if t.origin is Origin.FINE_TUNING and not t.is_too_slow]

    def ranked(self, family: str | None = None) -> list[Training]:
        """The candidates that have a score, best first."""
        chosen = [c for c in self.candidates if c.has_score and family in (None, c.family)]
        return sorted(chosen, key=lambda candidate: candidate.standing, reverse=True)

    @property
    def champions(self) -> dict[str, Training]:
        latest = self.rounds[-1] if self.rounds else {}
        return {family: self.trainings[name] for family, name in latest.items()}

    @property
    def winner(self) -> Training | None:
        if self.latest_choice and self.latest_choice.winner:
            return self.trainings[self.latest_choice.winner]
        return max(self.champions.values(), key=lambda c: c.mean_standing, default=None)

    @property
    def best_probe(self) -> Training | None:
        """By its loss on training images that it was not fitted to."""
        probes = [c for c in self.candidates if c.history and c.history[-1].cv_loss is not None]
        return min(probes, key=lambda probe: probe.history[-1].cv_loss or 0, default=None)

    @property
    def best_single(self) -> Training | None:
        """The winner or, if that is an ensemble, the network that would have won without it."""
        winner = self.winner
        if winner and winner.members and self.latest_choice and self.latest_choice.single:
            return self.trainings[self.latest_choice.single]
        return winner

    def front(self, measure: str | None = None) -> list[Training]:
        """The finished candidates that none beats on both score and size, smallest first."""
        if not (measure := measure or self.second_objective):
            return []
        finished = [candidate for candidate in self.candidates if candidate.finished]
        return [finished[i] for i in pareto_front([(c.score, c.size(measure)) for c in finished])]

    def find(self, name: str) -> Training:
        """The training that a user named."""
        if name not in self.trainings:
            listed = [training.id for training in self.ranked()[:8] + self.references]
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


def read_any_run(location: str) -> RunState | TuningState:
    """The run at a location, or the one that trained the model folder there."""
    store = Store(location)
    if not (store.folder and store.folder.is_file()):
        tuned = isinstance(Journal(store).first(), TuningCreated)
        state = TuningState(store) if tuned else RunState(store)
        if state.refresh():
            return state
        if store.name and is_run(run := run_beside(store)):
            return read_any_run(str(run))
    raise InputError(f"{location} is not a run. Give the folder that was a search's --out.")


def read_run(location: str) -> RunState:
    """A run on images."""
    if isinstance(state := read_any_run(location), TuningState):
        raise InputError(f"{location} tunes a training of your own, and has no images or models.")
    return state
