"""What `search`, `train` and `compare` share: the data, its cache, and training on it."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path

from landrace.data.dataset import Dataset
from landrace.data.sources.detect import check_outside_data
from landrace.deploy.earlier import EarlierFolder
from landrace.execution.pool import Pool
from landrace.recipes.recipe import DataOptions
from landrace.reports.words import data_lines, earlier_lines
from landrace.runs.earlier import EARLIER_WEIGHTS
from landrace.runs.recorder import Recorder
from landrace.runs.records import DataSummary
from landrace.runs.state import RunState
from landrace.scheduling.scheduler import Scheduler
from landrace.util.errors import InputError
from landrace.util.store import Store
from landrace.util.units import Budget
from landrace.workflows.datasets import DataChoice, datasets_of
from landrace.workflows.inputs import Needs, prepare_context
from landrace.workflows.workflow import Workflow


class ImageWorkflow(Workflow[RunState]):
    """A command that trains image classifiers."""

    folds = 1
    dataset: Dataset
    data: DataSummary

    def earlier(self) -> EarlierFolder | None:
        """The model to continue from. A run that has its own copy does not ask again."""
        return None

    @abstractmethod
    def data_settings(self) -> tuple[DataOptions, int]:
        """How to read the data, and the seed of its split."""

    @abstractmethod
    def announce(self, state: RunState, pool: Pool) -> tuple[Budget | None, bool]:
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

    def new_state(self, store: Store) -> RunState:
        check_outside_data(store, self.request.data)
        return RunState(store)

    def read_inputs(self, state: RunState) -> None:
        choice = DataChoice(*self.data_settings(), self.folds, self.earlier)
        self.dataset, self._fold_datasets = datasets_of(choice, state, self.request)

    def introduce(self, state: RunState) -> None:
        name = Path(Store(self.request.data).name).name.split(".")[0] or "data"
        self.data = state.head.data if state.exists else replace(self.dataset.summary(), name=name)
        self.data_settings()[0].grades(list(self.data.classes))
        for line in data_lines(self.data, self.dataset.skipped):
            self.request.observer.say(line)

    def begin(self, recorder: Recorder, pool: Pool) -> tuple[Budget | None, bool]:
        state = recorder.state
        if state.head.earlier and not state.store.exists(EARLIER_WEIGHTS):
            if not (earlier := self.earlier()):
                raise InputError(f"{state.store} needs the model folder that it began with.")
            earlier.copy_into(state)
        for line in earlier_lines(state):
            self.request.observer.say(line)
        # On every start, since files may have been renamed.
        self.dataset.manifest(self._fold_datasets).write(state.store)
        return self.announce(state, pool)

    def execute(self, recorder: Recorder, pool: Pool) -> None:
        from landrace.train import worker

        state, observer = recorder.state, self.request.observer
        folds, perform = (
            self._fold_datasets or [self.dataset],
            self.request.perform or worker.perform,
        )
        context = prepare_context(state, pool, folds, self.needs(state), observer)
        pool.open(context)
        scheduler = self.scheduler(recorder)
        observer.watch(recorder, scheduler.jobs.out)
        if self.shares_each_job(pool):
            from landrace.execution.distributed import run_distributed

            run_distributed(scheduler, context, pool, perform)
        else:
            from landrace.execution.tune import run_on_tune

            hang_seconds = self.operation.hang_seconds
            run_on_tune(scheduler, context, pool, perform, lambda: hang_seconds, observer.say)
