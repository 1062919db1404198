"""What a command has to say about itself to run on the shared start-up."""

from abc import ABC, abstractmethod
from typing import Literal

from landrace.config import Operation
from landrace.deploy.earlier import EarlierFolder
from landrace.execution.pool import Pool
from landrace.recipes.recipe import DataOptions
from landrace.runs.events import Created
from landrace.runs.recorder import Recorder
from landrace.runs.records import DataSummary
from landrace.runs.state import RunState
from landrace.scheduling.scheduler import Scheduler
from landrace.util.units import Budget
from landrace.workflows.inputs import Needs


class Workflow(ABC):
    """What a command decides for itself. `run_workflow` asks for these in this order."""

    command: Literal["search", "train", "compare"]
    operation: Operation
    folds = 1
    most_jobs = 4096
    """More workers than this would be idle."""

    def earlier(self) -> EarlierFolder | None:
        """The model to continue from. A run that has its own copy does not ask again."""
        return None

    @abstractmethod
    def adopt(self, state: RunState) -> None:
        """Go on from an existing run, or refuse if it was asked for something else."""

    @abstractmethod
    def data_settings(self) -> tuple[DataOptions, int]:
        """How to read the data, and the seed of its split."""

    @abstractmethod
    def has_work(self, state: RunState) -> bool:
        """False for a run that is already complete."""

    @abstractmethod
    def head(self, data: DataSummary, pool: Pool) -> Created:
        """A new run's first entry. It refuses here what would stop the run at once."""

    @abstractmethod
    def begin(self, state: RunState, pool: Pool) -> tuple[Budget | None, bool]:
        """Say what will be done. Returns the budget, and whether it extends the run."""

    @abstractmethod
    def needs(self, state: RunState) -> Needs:
        """What to cache and fetch for the workers."""

    @abstractmethod
    def scheduler(self, recorder: Recorder) -> Scheduler:
        """The phases of this command."""

    def shares_each_job(self, pool: Pool) -> bool:
        """Whether all workers train one model together."""
        return False

    @abstractmethod
    def conclude(self, state: RunState) -> None:
        """Write the reports of a finished run."""
