"""Journal each task as it goes out and as it comes back."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from landrace.models.cost import cost_of
from landrace.recipes.recipe import Recipe
from landrace.runs.events import EpochsDone, JobFinished, JobStarted, NewTraining
from landrace.runs.recorder import Recorder
from landrace.runs.records import Epoch, Role
from landrace.runs.training import Training
from landrace.train.tasks import TaskResult, TestTask, TrainTask
from landrace.util.guards import without_secrets

# A job that is a whole training may take a night, and MLflow should show it meanwhile.
_CURVE_SECONDS = 30


class Jobs:
    """What phases use to start work. A job is in the journal before any worker has it."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.state = recorder, recorder.state
        self.out: dict[str, int] = {}
        """The trainings that have a task out, and the epochs that each has done so far."""

    def task_for(self, training: Training) -> TrainTask:
        """The job that the journal says this training has out."""
        return TrainTask(
            training=training.id,
            recipe=training.recipe,
            fold=training.fold,
            stop=training.running_to or 0,
            start=training.checkpoint if training.epochs else None,
        )

    def start(self, name: str, role: Role, recipe: Recipe, stop: int, **more: Any) -> TrainTask:
        """A new training's first job. `more` are other fields of `NewTraining`."""
        cost = cost_of(recipe, len(self.state.classes))
        new = NewTraining(role, recipe, cost.parameters, cost.macs, **more)
        self.recorder.record(JobStarted(name, stop, new))
        return self.task_for(self.state.trainings[name])

    def resume(self, training: Training, stop: int) -> TrainTask:
        self.recorder.record(JobStarted(training.id, stop))
        return self.task_for(training)

    def test(
        self, trainings: Iterable[Training], picture_mistakes: bool = False
    ) -> TestTask | None:
        """For the first of these that has not yet met the test set."""
        for each in trainings:
            if each.has_score and not each.test and each.id not in self.out:
                return TestTask(
                    training=each.id,
                    recipe=each.recipe,
                    fold=each.fold,
                    model=each.model,
                    picture_mistakes=picture_mistakes,
                )
        return None

    def progress(self, task: TrainTask, history: list[Epoch]) -> None:
        training = self.state.trainings[task.training]
        self.out[training.id] = len(history)
        due = self.recorder.clock.now() - max(training.updated, training.created) > _CURVE_SECONDS
        # A strategy sees a candidate's epochs only when its job is back.
        if due and not training.genes and training.epochs < len(history) < task.stop:
            self.recorder.record(EpochsDone(training.id, history[training.epochs :]))

    def finish(self, task: TrainTask, result: TaskResult) -> None:
        failure = result.failure
        failure = failure and replace(failure, cause=without_secrets(failure.cause))
        epochs = result.history[self.state.trainings[task.training].epochs : task.stop]
        self.recorder.record(JobFinished(task.training, epochs, failure, result.seconds))

    def cancel(self, training: Training) -> None:
        """Close a job that an earlier driver left out, without running it."""
        self.recorder.record(JobFinished(training.id, [], None, 0.0, cancelled=True))
