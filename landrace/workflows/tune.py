"""`landrace tune`: a search over a user's own training."""

from uuid import uuid4

from landrace.config import TuneSettings
from landrace.execution.pool import Pool
from landrace.recipes.genes import StoredGene
from landrace.runs.events import CodeStored, TuningCreated
from landrace.runs.recorder import Recorder
from landrace.runs.tuning import TuningState
from landrace.scheduling.tuning import TuningScheduler
from landrace.search.history import default_rungs
from landrace.usercode import worker
from landrace.usercode.source import UserTraining
from landrace.usercode.space import stored_space
from landrace.usercode.tasks import UserContext
from landrace.util.errors import InputError, some
from landrace.util.seeds import digest
from landrace.util.store import Store
from landrace.util.text import count
from landrace.util.units import Budget
from landrace.workflows.request import Request
from landrace.workflows.resume import DEFAULT_BUDGET, refuse_differences, resumed_budget
from landrace.workflows.workflow import Workflow, check_budget_suits, fit_pool_to


def _genes(space: dict[str, StoredGene]) -> dict[str, object]:
    return {f"the gene {name}": stored.gene() for name, stored in space.items()}


class Tune(Workflow[TuningState]):
    """A new run, or one that resumes, is extended or is told to finish."""

    command = "tune"

    def __init__(
        self,
        request: Request,
        training: UserTraining,
        settings: TuneSettings,
        finish_now: bool = False,
        code_changed: bool = False,
    ) -> None:
        self.request, self._training = request, training
        self.operation = self._settings = settings
        self._finish_now, self._code_changed = finish_now, code_changed
        self._space = stored_space(training.space)
        self._budget, self._extends = settings.budget or DEFAULT_BUDGET, False

    def new_state(self, store: Store) -> TuningState:
        return TuningState(store)

    def adopt(self, state: TuningState) -> None:
        head, settings = state.head, self._settings
        stored = {"epochs": head.rungs[-1], "strategy": head.strategy, "seed": head.seed}
        given = {name: getattr(settings, name) for name in settings.model_fields_set & {*stored}}
        refuse_differences(state, stored | _genes(head.space), stored | given | _genes(self._space))
        self._budget, self._extends = resumed_budget(state, settings.budget)

    def has_work(self, state: TuningState) -> bool:
        if state.ending == "finished" and not self._extends:
            self.request.observer.say("This run is finished. A larger --budget extends it.")
            return False
        self._check_same_code(state)
        return True

    def _check_same_code(self, state: TuningState) -> None:
        """A new file changes nothing that ran, and without a score there is nothing to spoil."""
        then, now = state.code.fingerprints if state.code else {}, self._training.fingerprints
        changed = sorted(name for name in then if then[name] != now.get(name))
        if changed and state.timeline and not self._code_changed:
            raise InputError(
                f"The code has changed since {state.store} began: {some(changed)}. New scores may "
                "not be comparable with its old ones. If you intend that, add --code-changed, or "
                "code_changed=True in Python. Otherwise choose another --out."
            )

    def introduce(self, state: TuningState) -> None:
        training, say = self._training, self.request.observer.say
        files = training.files.contents
        beside = f", in {count(len(files), 'file')} of code" if files else ""
        say(f"Tuning {training.name}: {count(len(self._space), 'gene')}{beside}.")
        for note in training.files.notes():
            say(note)

    def head(self, pool: Pool) -> TuningCreated:
        settings, budget = self._settings, self._budget
        check_budget_suits(budget, pool)
        if not budget.timed and budget.amount < settings.epochs:
            raise InputError(f"A budget of {budget} cannot hold one training of {settings.epochs}.")
        rungs = default_rungs(settings.epochs)
        return TuningCreated(
            uuid4().hex,
            self._training.name,
            self._space,
            rungs,
            settings.strategy,
            settings.seed,
            budget,
        )

    def begin(self, recorder: Recorder[TuningState], pool: Pool) -> tuple[Budget | None, bool]:
        fit_pool_to(self._budget, pool)
        state, rungs, say = recorder.state, recorder.state.head.rungs, self.request.observer.say
        archive = self._training.files.archive()
        stored = CodeStored(f"code/{digest(archive.hex())}.zip", self._training.fingerprints)
        state.store.write(stored.archive, archive)
        if not state.code or (state.code.archive, state.code.fingerprints) != (
            stored.archive,
            stored.fingerprints,
        ):
            recorder.record(stored)
        if rungs[1:]:
            each = f"up to {rungs[-1]} epochs, compared after {', '.join(map(str, rungs))}"
        else:
            each = f"{count(rungs[0], 'epoch')} each, which --epochs changes"
        say(f"Plan: {self._budget} on {pool.describe()}, for candidates of {each}.")
        if self._extends:
            say(f"Extending it from {state.budget}.")
        return self._budget, self._extends

    def execute(self, recorder: Recorder[TuningState], pool: Pool) -> None:
        state, observer = recorder.state, self.request.observer
        assert state.code
        context = UserContext(
            str(state.store), self._training.source, state.code.archive, pool.threads
        )
        pool.open(context)
        # After the pool, which must settle how Ray behaves before Ray is imported.
        from landrace.execution.tune import run_on_tune

        scheduler = TuningScheduler(recorder, self._settings, self._finish_now)
        observer.watch(recorder, scheduler.out)
        run_on_tune(scheduler, context, pool, worker.perform, scheduler.hang_seconds, observer.say)

    def conclude(self, state: TuningState) -> None:
        from landrace.reports.tuning_html import TuningReport
        from landrace.runs.layout import REPORT

        state.store.write(REPORT, TuningReport(state).html().encode())
