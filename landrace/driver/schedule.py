"""What every schedule does: journal each job and its outcome, and reissue those that were lost."""

import time
from collections import deque
from typing import Any

from landrace.core.errors import LandraceError
from landrace.core.guards import without_secrets
from landrace.core.recipe import Recipe
from landrace.core.state import Epoch, Training
from landrace.driver.orders import Order, Outcome
from landrace.driver.session import Session
from landrace.models.cost import cost_of

FAILURES_TO_STOP = 4
_CURVE_SECONDS = 30


class JournalledSchedule:
    def __init__(self, session: Session) -> None:
        self.session, self.state = session, session.state
        self.lost = deque(t for t in self.state.trainings.values() if t.running_to)
        self.out: set[str] = set()
        self._failures: list[str] = []
        self._any_success = any(t.val_score is not None for t in self.state.trainings.values())

    def next(self) -> Order | None:
        order = self.order(self.lost.popleft()) if self.lost else self.choose()
        if order:
            self.out.add(order.id)
            self.session.live_epochs[order.id] = self.state.trainings[order.id].epochs
        return order

    def choose(self) -> Order | None:
        raise NotImplementedError

    def seconds_allowed(self, training: Training) -> float:
        return float("inf")

    def order(self, training: Training) -> Order:
        stop, seconds = training.running_to or 0, self.seconds_allowed(training)
        return Order("train", training.id, training.recipe, stop, training.fold, seconds)

    def begin(self, name: str, stop: int) -> Order:
        self.session.record("job", id=name, stop=stop)
        return self.order(self.state.trainings[name])

    def begin_new(self, name: str, role: str, recipe: Recipe, stop: int, **more: Any) -> Order:
        cost = cost_of(recipe, len(self.state.classes))
        new = {"role": role, "recipe": recipe.to_dict(), "parameters": cost.parameters}
        self.session.record("job", id=name, stop=stop, new=new | {"macs": cost.macs, **more})
        return self.order(self.state.trainings[name])

    def test(self, wanted: list[Training], in_detail: bool = False) -> Order | None:
        """The next of these that has not yet met the test set."""
        for training in wanted:
            if training.val_score is not None and not training.test and training.id not in self.out:
                recipe, fold = training.recipe, training.fold
                return Order(
                    "test", training.id, recipe, training.epochs, fold, in_detail=in_detail
                )
        return None

    def progress(self, order: Order, history: list[Epoch]) -> None:
        training = self.state.trainings[order.id]
        self.session.live_epochs[order.id] = len(history)
        # A job that is a whole training may take a night, and MLflow should show it meanwhile.
        due = time.time() - max(training.updated, training.created) > _CURVE_SECONDS
        if due and not training.genes and training.epochs < len(history) < order.stop:
            self.session.record("epochs", id=order.id, epochs=history[training.epochs :])

    def finish(self, order: Order, outcome: Outcome) -> None:
        self.out.discard(order.id)
        self.session.live_epochs.pop(order.id, None)
        failure = outcome.failure and without_secrets(outcome.failure)
        if outcome.fault:
            raise LandraceError(
                f"A worker had to stop: {without_secrets(outcome.fault)}. Nothing finished is "
                "lost. Put that right, and run the same command to resume."
            )
        if order.kind == "test":
            if failure:
                raise LandraceError(f"{order.id} could not be tested: {failure}")
            self.session.record("tested", id=order.id, test=outcome.test)
            return
        epochs = outcome.history[self.state.trainings[order.id].epochs : order.stop]
        self.session.record(
            "result", id=order.id, epochs=epochs, failure=failure, seconds=outcome.seconds
        )
        self._any_success |= not failure
        if failure and not self._any_success and not failure.startswith("too slow"):
            self._failures.append(failure.split(":")[0])
            if self._failures[-FAILURES_TO_STOP:] == self._failures[-1:] * FAILURES_TO_STOP:
                raise LandraceError(f"The first {FAILURES_TO_STOP} jobs failed alike: {failure}")
