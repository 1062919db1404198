"""Journal each task as it goes out and as it comes back."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from landrace.models.cost import cost_of
from landrace.models.speed import MeasureLatency
from landrace.recipes.genes import Genome
from landrace.recipes.recipe import Recipe
from landrace.runs.events import EpochsDone, JobFinished, JobStarted, NewTraining
from landrace.runs.recorder import Recorder
from landrace.runs.records import Epoch, Failure, FailureKind, Origin, Role
from landrace.runs.training import Training
from landrace.train.tasks import CombineTask, Task, TaskResult, TestTask, TrainTask
from landrace.util.guards import without_secrets

# A job that is a whole training may take a night, and MLflow should show it meanwhile.
_CURVE_SECONDS = 30


class Jobs:
    """What phases use to start work. A job is in the journal before any worker has it."""

    def __init__(
        self,
        recorder: Recorder,
        measure_latency: MeasureLatency | None = None,
        max_latency: float | None = None,
    ) -> None:
        """With `measure_latency`, each of a search's candidates is timed before it is trained."""
        self.recorder, self.state = recorder, recorder.state
        self._measure_latency, self._max_latency = measure_latency, max_latency or math.inf
        self.out: dict[str, int] = {}
        """The trainings that have a task out, and the epochs that each has done so far."""

    @property
    def next_candidate_name(self) -> str:
        return f"c{len(self.state.candidates) + 1:03d}"

    def task_for(self, training: Training) -> Task:
        """The job that the journal says this training has out."""
        if training.members:
            epochs = (
                self.state.trainings[m.training].history[m.epoch - 1] for m in training.members
            )
            return CombineTask(
                training=training.id,
                recipe=training.recipe,
                fold=training.fold,
                members=training.members,
                temperatures=tuple(epoch.temperature for epoch in epochs),
            )
        return TrainTask(
            training=training.id,
            recipe=training.recipe,
            fold=training.fold,
            stop=training.running_to or 0,
            start=training.checkpoint if training.epochs else None,
        )

    def start(self, name: str, role: Role, recipe: Recipe, stop: int, **more: Any) -> Task:
        """A new training's first job. `more` are other fields of `NewTraining`."""
        cost = cost_of(recipe, len(self.state.classes))
        new = NewTraining(role, recipe, cost.parameters, cost.macs, **more)
        self.recorder.record(JobStarted(name, stop, new))
        return self.task_for(self.state.trainings[name])

    def _timed_twin(self, recipe: Recipe) -> Training | None:
        """An earlier candidate that predicts with the same network."""
        own = recipe.network.in_use, recipe.image_shape
        timed = (c for c in self.state.candidates if c.latency_ms and not c.members)
        return next(
            (c for c in timed if (c.recipe.network.in_use, c.recipe.image_shape) == own), None
        )

    def _latency_of(self, recipe: Recipe) -> float | None:
        """Each network is timed once, or noise could refuse the fine-tune of an admitted probe."""
        if not self._measure_latency:
            return None
        twin = self._timed_twin(recipe)
        return twin.latency_ms if twin else self._measure_latency(recipe)

    def known_too_slow(self, recipe: Recipe) -> bool:
        twin = self._timed_twin(recipe) if self._measure_latency else None
        return bool(twin and (twin.latency_ms or 0) > self._max_latency)

    def start_candidate(
        self, recipe: Recipe, stop: int, origin: Origin, genes: Genome, parents: Iterable[str] = ()
    ) -> Task | None:
        """A search's next candidate. None if it measures too slow to be worth training."""
        name, limit = self.next_candidate_name, self._max_latency
        latency = self._latency_of(recipe)
        more = {"origin": origin, "genes": genes, "parents": tuple(parents), "latency_ms": latency}
        task = self.start(name, Role.CANDIDATE, recipe, stop, **more)
        if self._measure_latency and (not latency or latency > limit):
            cause = f"{latency:.1f} ms" if latency else "it has no ONNX form to time"
            failure = Failure(FailureKind.TOO_SLOW, f"{cause}, so it was not trained")
            self.finish(task, TaskResult(failure=failure))
            return None
        return task

    def start_ensemble(self, name: str, members: Sequence[Training], **more: Any) -> Task:
        """Of these trainings as they are now."""
        recipe = Recipe.ensemble_of([member.replayable_recipe for member in members])
        more |= {
            "members": tuple(m.checkpoint for m in members),
            "parents": tuple(m.id for m in members),
        }
        return self.start(name, Role.CANDIDATE, recipe, 1, fold=members[0].fold, **more)

    def resume(self, training: Training, stop: int) -> Task:
        self.recorder.record(JobStarted(training.id, stop))
        return self.task_for(training)

    def test(
        self, trainings: Iterable[Training], picture_mistakes: bool = False
    ) -> TestTask | None:
        """For the first of these that has not yet met the test set."""
        for each in trainings:
            if not each.has_score or each.test or each.id in self.out:
                continue
            # An ensemble is scored from its members' answers, so those are tested first.
            members = [self.state.trainings[member.training] for member in each.members]
            if task := self.test(members):
                return task
            if all(member.test for member in members):
                return TestTask(
                    training=each.id,
                    recipe=each.recipe,
                    fold=each.fold,
                    model=each.model,
                    picture_mistakes=picture_mistakes,
                    member_predictions=tuple(member.predictions_file for member in members),
                )
        return None

    def progress(self, task: TrainTask, history: list[Epoch]) -> None:
        training = self.state.trainings[task.training]
        self.out[training.id] = len(history)
        due = self.recorder.clock.now() - max(training.updated, training.created) > _CURVE_SECONDS
        # A strategy sees a candidate's epochs only when its job is back.
        if due and not training.evolved and training.epochs < len(history) < task.stop:
            self.recorder.record(EpochsDone(training.id, history[training.epochs :]))

    def finish(self, task: Task, result: TaskResult) -> None:
        failure = result.failure
        failure = failure and replace(failure, cause=without_secrets(failure.cause))
        training = self.state.trainings[task.training]
        epochs = result.history[training.epochs : training.running_to]
        self.recorder.record(JobFinished(task.training, epochs, failure, result.seconds))

    def cancel(self, training: Training) -> None:
        """Close a job that an earlier driver left out, without running it."""
        self.recorder.record(JobFinished(training.id, [], None, 0.0, cancelled=True))
