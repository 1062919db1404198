"""One stage of a run. A run is a list of these, worked through in order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping

from landrace.recipes.recipe import Recipe
from landrace.runs.records import Role
from landrace.scheduling.jobs import Jobs
from landrace.train.tasks import Task
from landrace.util.errors import LandraceError


class Phase(ABC):
    """It keeps nothing that the journal does not tell, so a new one can take up any run."""

    def __init__(self, jobs: Jobs) -> None:
        self.jobs, self.state = jobs, jobs.state

    def reserve(self) -> float:
        """How much of the budget the phases before it must leave, as things stand."""
        return 0.0

    @abstractmethod
    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        """A task for a free worker, if it has one. `reserved()` is what later phases need."""

    @property
    def blocking(self) -> bool:
        """Whether later phases must wait, although this one has no task to give just now."""
        return False


class FixedTrainings(Phase):
    """Trains given recipes in full: a search's references, or those of `train` and `compare`."""

    def __init__(self, jobs: Jobs, role: Role, wanted: Mapping[str, tuple[Recipe, int]]) -> None:
        """`wanted` has a recipe and a fold for each name."""
        super().__init__(jobs)
        self._role, self._wanted = role, wanted

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        trainings = self.state.trainings
        for name, (recipe, fold) in self._wanted.items():
            if name in trainings or self.state.evolution_closed:
                continue
            if not recipe.members:
                return self.jobs.start(name, self._role, recipe, recipe.epochs, fold=fold)
            members = {f"{name}-member{n}": member for n, member in enumerate(recipe.members, 1)}
            for own, member in members.items():
                if own not in trainings:
                    return self.jobs.start(own, Role.MEMBER, member, member.epochs, fold=fold)
            for failed in (trainings[own] for own in members if trainings[own].failure):
                raise LandraceError(f"{failed.id} failed: {failed.failure}")
            if all(trainings[own].finished for own in members):
                return self.jobs.start_ensemble(name, [trainings[own] for own in members])
        return None
