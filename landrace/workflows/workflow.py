"""What a command has to say about itself to run on the shared start-up."""

from abc import ABC, abstractmethod
from typing import Generic

from landrace.config import Operation
from landrace.execution.pool import Pool
from landrace.runs.events import Event
from landrace.runs.recorder import Recorder, State
from landrace.util.errors import InputError
from landrace.util.store import Store
from landrace.util.units import Budget
from landrace.workflows.request import Request


class Workflow(ABC, Generic[State]):
    """What a command decides for itself. `run_workflow` asks for these in this order."""

    command: str
    request: Request
    operation: Operation
    most_jobs = 4096
    """More workers than this would be idle."""

    @abstractmethod
    def new_state(self, store: Store) -> State:
        """For the run at a place, which it refuses if the run may not be there."""

    @abstractmethod
    def adopt(self, state: State) -> None:
        """Go on from an existing run, or refuse if it was asked for something else."""

    def read_inputs(self, state: State) -> None:
        """Refuse if they are not those that an existing run began with."""

    @abstractmethod
    def has_work(self, state: State) -> bool:
        """False for a run that is already complete."""

    def introduce(self, state: State) -> None:
        """Say what the inputs are."""

    @abstractmethod
    def head(self, pool: Pool) -> Event:
        """A new run's first entry. It refuses here what would stop the run at once."""

    @abstractmethod
    def begin(self, recorder: Recorder[State], pool: Pool) -> tuple[Budget | None, bool]:
        """Say what will be done. Returns the budget, and whether it extends the run."""

    @abstractmethod
    def execute(self, recorder: Recorder[State], pool: Pool) -> None:
        """Run the jobs."""

    @abstractmethod
    def conclude(self, state: State) -> None:
        """Write the reports of a finished run."""


def check_budget_suits(budget: Budget, pool: Pool) -> None:
    if budget.unit == "gpu_seconds" and not pool.gpu:
        raise InputError(f"A budget of {budget} needs GPUs. Give one in time, such as 2h.")


def fit_pool_to(budget: Budget, pool: Pool) -> None:
    """Jobs are sized for the GPUs at hand, so more of them would overspend GPU hours."""
    check_budget_suits(budget, pool)
    if budget.unit == "gpu_seconds":
        pool.stop_growing()
