"""The phases of a run that continues from an earlier model."""

from collections.abc import Callable

from landrace.runs.records import Origin
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.train.tasks import EarlierTestTask, Task


class ContinuationPhase(Phase):
    """Trains the earlier model's networks further, as candidates like any other."""

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        for recipe in () if self.state.evolution_closed else self.state.plan.continued:
            if any(candidate.recipe == recipe for candidate in self.state.candidates):
                continue
            if task := self.jobs.start_candidate(recipe, recipe.epochs, Origin.CONTINUED, {}):
                return task
        return None


class EarlierTest(Phase):
    """Tests the earlier model once, if any test image is of a class that it knows."""

    def __init__(self, jobs: Jobs) -> None:
        super().__init__(jobs)
        self._sent = False

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        earlier, counts = self.state.head.earlier, self.state.head.data.classes
        if self._sent or self.state.earlier_tested or not earlier:
            return None
        if not any(counts[name].test for name in counts.keys() & earlier.classes):
            return None
        self._sent = True
        return EarlierTestTask(training="The earlier model", recipe=earlier.recipe)
