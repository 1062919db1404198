"""What passes between the driver and a worker that runs a user's own training."""

from dataclasses import dataclass, field
from pathlib import Path

from landrace.recipes.genes import Genome
from landrace.runs.records import Report
from landrace.train.shared_files import SharedFile, new_scratch
from landrace.train.tasks import TaskResult
from landrace.usercode.source import Source
from landrace.util.guards import service_variables


@dataclass(frozen=True, eq=False)
class UserContext:
    """What every job of a run needs. It is sent to each worker once."""

    run: str
    source: Source
    archive: str
    """The run's copy of the code."""
    threads: int
    working_folder: Path = field(default_factory=Path.cwd)
    variables: dict[str, str] = field(default_factory=service_variables, repr=False)
    scratch: str = field(default_factory=new_scratch)

    @property
    def shares_files(self) -> bool:
        """Whether this machine has the driver's working folder and its training."""
        entry = self.source.folder / self.source.entry if self.source.folder else Path.home()
        return self.working_folder.is_dir() and entry.exists()

    def files(self) -> list[SharedFile]:
        return []


@dataclass(frozen=True)
class UserTask:
    """A job: train a candidate from one number of epochs to another."""

    candidate: str
    genes: Genome
    seed: int
    start_epoch: int
    stop_epoch: int


@dataclass
class UserResult(TaskResult):
    """What a worker sends back."""

    reports: list[Report] = field(default_factory=list)
    """One for each of the task's epochs, or none if it failed."""
    traceback: str = ""
    folder_bytes: int = 0
