"""What the commands call, and what Python users import. Heavy libraries load on first use."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from landrace.recipes.presets import PRESETS
from landrace.recipes.recipe import Recipe
from landrace.reports.status import status_of
from landrace.reports.tuning import tuning_status
from landrace.runs.journal import is_run
from landrace.runs.layout import REPORT, SUMMARY
from landrace.runs.lease import Lease
from landrace.runs.state import RunState, read_any_run, read_run, run_beside
from landrace.runs.tuning import TuningState
from landrace.util.errors import InputError, LandraceError
from landrace.util.files import write_outputs
from landrace.util.store import Store
from landrace.workflows.observer import Observer
from landrace.workflows.request import Request

if TYPE_CHECKING:
    import pandas
    from torch import nn

    from landrace.data.dataset import Dataset
    from landrace.deploy.model import Model
    from landrace.metrics.doubts import Doubts
    from landrace.recipes.genes import Gene
    from landrace.reports.forecast import Forecast
    from landrace.usercode.source import Train, UserTraining
    from landrace.workflows.search import Search

Location = str | os.PathLike[str]
COMPARED_EPOCHS = 30


class Run:
    """A search, training, comparison or tuning, finished or not."""

    def __init__(self, state: RunState | TuningState) -> None:
        self.state = state

    @property
    def status(self) -> dict[str, Any]:
        """What `landrace status --json` prints."""
        self.state.refresh()
        return (
            tuning_status(self.state)
            if isinstance(self.state, TuningState)
            else status_of(self.state)
        )

    @property
    def candidates(self) -> "pandas.DataFrame":
        """One row for each candidate and reference, with a column for each gene."""
        import pandas

        return pandas.DataFrame(row | row.pop("genes") for row in self.status["candidates"])

    def export(
        self,
        to: Location,
        family: str | None = None,
        candidate: str | None = None,
        int8: bool = False,
        recipe_only: bool = False,
        single: bool = False,
    ) -> dict[str, Any]:
        """Write the winner's model folder, or a family's champion's, or any candidate's.

        `single` takes the best single network, where the winner is an ensemble.
        """
        if isinstance(self.state, TuningState):
            from landrace.deploy.tuned import export_tuned

            if family or int8 or single:
                raise InputError("--family, --int8 and --single are for searches on images.")
            return export_tuned(self.state, Store(to), candidate, recipe_only)
        from landrace.deploy.export import choose_export, export

        chosen = choose_export(self.state, family, candidate, single)
        return export(self.state, chosen, Store(to), int8, recipe_only)

    def report(self, to: Location | None = None, parts: Location | None = None) -> Path:
        """Write the HTML report. `parts` is a folder for the figures and test predictions."""
        from landrace.reports.html import REPORT_MARK, Report, report_of
        from landrace.reports.tuning_html import TuningReport

        path = Path(to or (self.state.store.folder or Path()) / "report.html").expanduser()
        path = path / "report.html" if path.is_dir() else path
        write_outputs({path: report_of(self.state).html().encode()}, REPORT_MARK)
        if parts:
            state = self.state
            report = TuningReport(state) if isinstance(state, TuningState) else Report(state)
            report.write_parts(Path(parts))
        return path

    def complete_reports(self) -> None:
        """Write what MLflow shows, if the release that finished the run did not."""
        store = self.state.store
        if isinstance(self.state, RunState) and store.exists(REPORT) and not store.exists(SUMMARY):
            from landrace.reports.html import write_reports

            write_reports(self.state)

    def sync(self) -> str:
        """Mirror the run to MLFLOW_TRACKING_URI, or else to its own database."""
        from landrace.tracking.location import mirror_target
        from landrace.tracking.process import MirrorProcess

        if self.status["state"] == "running":
            raise InputError(f"{self.state.store} is running, and mirrors itself. Sync it after.")
        self.complete_reports()
        if problem := MirrorProcess(self.state, mirror_target(self.state)).finish(None):
            raise LandraceError(f"MLflow could not be brought up to date: {problem}")
        return str(self.status["tracking_uri"])

    def clean(self) -> int:
        """Remove the checkpoints of candidates that lost. Returns the bytes freed."""
        from landrace.scheduling.retention import Retention, TunedFolders
        from landrace.train.shared_files import remove_inputs

        lease = Lease(self.state.store, lambda: self.state.spent)
        lease.acquire()
        try:
            self.state.refresh()
            state = self.state
            remove_inputs(state.store)
            kept = TunedFolders(state) if isinstance(state, TuningState) else Retention(state, 0)
            return kept.trim(0)
        finally:
            lease.release()


def open_run(run: Location) -> Run:
    """Open a run at any stage. Nothing in it is executed."""
    return Run(read_any_run(os.fspath(run)))


def run_search(
    data: Location,
    out: Location,
    budget: str | None = None,
    *,
    config: Location | None = None,
    finish: bool = False,
    **settings: Any,
) -> Run:
    """Search, resume or extend. `settings` are those of a search file, such as `seed=1`."""
    return search_with(data, out, config, _given(settings, budget=budget), finish, Observer())


def _given(settings: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {key: value for key, value in (settings | more).items() if value is not None}


def _search(
    request: Request, config: Location | None, changes: dict[str, Any], finish: bool
) -> "Search":
    from landrace.config import search_settings

    settings = search_settings(os.fspath(config) if config else None, changes)
    _check_exists(request.data)
    from landrace.workflows.search import Search

    return Search(request, settings, finish)


def search_with(
    data: Location,
    out: Location,
    config: Location | None,
    changes: dict[str, Any],
    finish: bool,
    observer: Observer,
) -> Run:
    """`run_search`, for a caller that shows the progress."""
    request = Request(os.fspath(data), os.fspath(out), observer)
    search = _search(request, config, changes, finish)
    from landrace.workflows.startup import run_workflow

    return Run(run_workflow(search, request))


def forecast_search(
    data: Location,
    out: Location,
    config: Location | None,
    changes: dict[str, Any],
    observer: Observer,
) -> "Forecast":
    """What `search_with` would do and take."""
    search = _search(Request(os.fspath(data), os.fspath(out), observer), config, changes, False)
    from landrace.workflows.dry_run import dry_run

    return dry_run(search)


def run_tuning(
    train: "Train",
    space: "Mapping[str, Gene]",
    out: Location,
    epochs: int | None = None,
    budget: str | None = None,
    *,
    finish: bool = False,
    code_changed: bool = False,
    **settings: Any,
) -> Run:
    """Tune your own `train(job)`, resume or extend. `settings` are such as `workers=2`."""
    from landrace.usercode.source import UserTraining, refuse_while_importing

    refuse_while_importing()
    changes = _given(settings, epochs=epochs, budget=budget)
    load = partial(UserTraining.from_function, train, space)
    return tune_with(load, out, changes, finish, code_changed, Observer())


def tune_with(
    load: "Callable[[], UserTraining]",
    out: Location,
    changes: dict[str, Any],
    finish: bool,
    code_changed: bool,
    observer: Observer,
) -> Run:
    """`run_tuning`, for a caller that shows the progress."""
    request = Request("", os.fspath(out), observer)
    from landrace.config import tune_settings
    from landrace.workflows.startup import run_workflow
    from landrace.workflows.tune import Tune

    settings = tune_settings(changes)
    return Run(run_workflow(Tune(request, load(), settings, finish, code_changed), request))


def _check_exists(data: Location) -> None:
    if (folder := Store(data).folder) and not folder.exists():
        raise InputError(f"{data}: no such file or folder.")


def _rate_is_unset(recipe: Location, changes: dict[str, Any]) -> bool:
    return "learning_rate" not in changes and not Path(recipe).expanduser().exists()


def run_training(
    recipe: Location,
    data: Location,
    out: Location,
    changes: dict[str, Any],
    observer: Observer,
    from_model: str | None = None,
) -> dict[str, Any]:
    """Train one recipe into the model folder `out`. Returns the content of its `model.json`."""
    target = Store(out)
    run = run_beside(target)
    request = Request(os.fspath(data), str(run), observer)
    from landrace.config import load_recipe, split_operation
    from landrace.deploy.target import check_target

    operation, changes = split_operation(changes)
    loaded = load_recipe(os.fspath(recipe), changes)
    _check_exists(data)
    check_target(read_run(str(run)) if is_run(run) else None, target)
    if run.is_inside(target):
        observer.say(f"{run} holds photographs and file names. Leave it out if you share {target}.")
    from landrace.workflows.fixed import Train
    from landrace.workflows.startup import run_workflow

    workflow = Train(request, loaded, operation, from_model)
    workflow.unset_rates = {"model"} if _rate_is_unset(recipe, changes) else set()
    return Run(run_workflow(workflow, request)).export(out)


def run_comparison(
    data: Location,
    recipes: Sequence[str],
    out: Location,
    folds: int,
    changes: dict[str, Any],
    observer: Observer,
) -> RunState:
    """Train recipes on the same splits, and write their comparison into the run."""
    request = Request(os.fspath(data), os.fspath(out), observer)
    from landrace.config import load_recipe, split_operation

    operation, changes = split_operation(changes)
    named: dict[str, Recipe] = {}
    for source in recipes:
        path = Path(source).absolute()
        own = path.parent.name if path.name == "recipe.yaml" else path.name.removesuffix(".yaml")
        name = own if own not in named else f"{own}-{len(named) + 1}"
        # The presets' own epochs differ a hundredfold, which would be no comparison.
        protocol = {"epochs": COMPARED_EPOCHS} if source in PRESETS else {}
        named[name] = load_recipe(source, protocol | changes)
    _check_exists(data)
    from landrace.workflows.fixed import Compare
    from landrace.workflows.startup import run_workflow

    workflow = Compare(request, named, operation, folds)
    workflow.unset_rates = {source for source in recipes if _rate_is_unset(source, changes)}
    return run_workflow(workflow, request)


def load_model(folder: Location) -> "Model":
    """Load a folder from `export` or `train`, to predict with or to evaluate."""
    from landrace.deploy.model import Model

    return Model(folder)


def build_model(
    recipe: Location,
    classes: int | Sequence[str] | None = None,
    *,
    weights: Location | None = None,
    pretrained: bool = True,
) -> "nn.Module":
    """A torch module from RGB in 0 to 1 to logits. `weights` is a model folder to take them from.

    Without that, it starts as its training did, or at random if `pretrained` is false.
    """
    from landrace.config import load_recipe
    from landrace.deploy.folder import WEIGHTS, read_info
    from landrace.deploy.module import fresh_module, trained_module

    count = classes if isinstance(classes, int | None) else len(classes)
    loaded = load_recipe(os.fspath(recipe))
    if weights is None:
        if not count or count < 2:
            raise InputError("Give the number of classes, or a model folder as `weights`.")
        return fresh_module(loaded, count, pretrained)
    path = Path(weights).expanduser()
    info = read_info(folder := path.parent if path.name == WEIGHTS else path)
    if count not in (None, len(info.classes)):
        raise InputError(
            f"The weights in {folder} are for {len(info.classes)} classes, not {count}."
        )
    return trained_module(loaded, folder, info)


def describe(recipe: Location, classes: int, changes: dict[str, Any]) -> dict[str, Any]:
    """A recipe's layers and their cost."""
    from landrace.config import load_recipe
    from landrace.models.cost import cost_of, layers_of

    loaded = load_recipe(os.fspath(recipe), changes)
    layers = [
        asdict(layer) | {"parameters": layer.parameters, "macs": layer.macs}
        for layer in layers_of(loaded, classes)
    ]
    return asdict(cost_of(loaded, classes)) | {"recipe": loaded.to_dict(), "layer_list": layers}


def audit(data: Location, changes: dict[str, Any], observer: Observer) -> "Dataset":
    """Read, group and split a dataset, as a search would."""
    from landrace.config import data_settings
    from landrace.data.loading import load_dataset

    settings = data_settings(changes)
    return load_dataset(os.fspath(data), settings.data, settings.split_seed, observer.progress)


def doubtful_labels(dataset: "Dataset", run: Location | None) -> "Doubts | None":
    """From a search's screening of the same data if there is one, and else from its colours."""
    from landrace.metrics.doubts import appearance_doubts, screening_doubts

    state = read_run(os.fspath(run)) if run else None
    if state and state.head.data.fingerprint != dataset.fingerprint:
        raise InputError(f"{run} has other images, labels or splits. Repeat its data settings.")
    return (state and screening_doubts(state)) or appearance_doubts(dataset)
