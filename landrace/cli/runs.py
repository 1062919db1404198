"""Commands that make a run or read one."""

from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from landrace.cli import options
from landrace.cli.options import changes_from
from landrace.cli.output import command, console, print_json, say, table

if TYPE_CHECKING:
    from landrace.api import Run

Out = Annotated[str, Option("--out", metavar="RUN", help="The run's folder or s3:// address.")]


def search(
    data: options.Data,
    out: Out,
    budget: options.Budget = None,
    config: Annotated[str | None, Option(metavar="FILE", help="A search file; see `init`.")] = None,
    strategy: options.Strategy = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    with_papers: Annotated[
        bool, Option("--with-papers", help="Train ResNet197 and PDD-Net too.")
    ] = False,
    max_parameters: Annotated[str | None, Option(help="A hard limit, such as 3M.")] = None,
    max_macs: Annotated[str | None, Option(help="A hard limit, such as 500M.")] = None,
    max_latency: Annotated[
        str | None, Option(help="A hard limit on one thread, such as 20ms.")
    ] = None,
    minimize: Annotated[
        str | None, Option(help="A second objective: parameters, macs or latency.")
    ] = None,
    warm_start: Annotated[
        str | None,
        Option("--from", metavar="RUN|MODEL", help="Start from its genes, or from its weights."),
    ] = None,
    workers: options.Workers = None,
    gpus: options.Gpus = None,
    address: options.Address = None,
    target_score: options.TargetScore = None,
    patience: options.Patience = None,
    gpu_price: options.GpuPrice = None,
    finish: Annotated[bool, Option("--finish", help="Go straight to the finals.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the plan and what it would take, and train nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Search for the best model. The same command resumes; a larger budget extends."""
    from landrace import api
    from landrace.cli.live import Terminal

    changes = changes_from(
        assignments,
        budget=budget,
        strategy=strategy,
        seed=seed,
        with_papers=with_papers or None,
        max_parameters=max_parameters,
        max_macs=max_macs,
        max_latency=max_latency,
        minimize=minimize,
        warm_start=warm_start,
        workers=workers,
        gpus=gpus,
        address=address,
        target_score=target_score,
        patience=patience,
        gpu_price=gpu_price,
    )
    if dry_run:
        with Terminal() as terminal:
            forecast = api.forecast_search(data, out, config, changes, terminal)
        if as_json:
            print_json(forecast.as_plain())
        else:
            say("\n".join(forecast.lines()))
        return
    with Terminal() as terminal:
        run = api.search_with(data, out, config, changes, finish, terminal)
    _print_end(run, out, as_json)


def tune(
    file: Annotated[Path, Argument(metavar="FILE", help="Python that defines space and train.")],
    out: Out,
    epochs: Annotated[int | None, Option(help="Of a full training. By default 1.")] = None,
    budget: options.Budget = None,
    strategy: options.Strategy = None,
    seed: Annotated[int | None, Option(help="Seeds the search and each job.")] = None,
    assignments: options.Assignments = None,
    workers: options.Workers = None,
    gpus: options.Gpus = None,
    address: options.Address = None,
    target_score: options.TargetScore = None,
    patience: options.Patience = None,
    gpu_price: options.GpuPrice = None,
    finish: Annotated[bool, Option("--finish", help="Only finish the best candidate.")] = False,
    code_changed: Annotated[
        bool, Option("--code-changed", help="Resume although the code has changed.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Tune a training of your own. The same command resumes; a larger budget extends."""
    from landrace import api
    from landrace.cli.tuning_board import TuningTerminal
    from landrace.usercode.source import UserTraining

    changes = changes_from(
        assignments,
        epochs=epochs,
        budget=budget,
        strategy=strategy,
        seed=seed,
        workers=workers,
        gpus=gpus,
        address=address,
        target_score=target_score,
        patience=patience,
        gpu_price=gpu_price,
    )
    with TuningTerminal() as terminal:
        load = partial(UserTraining.from_file, file)
        run = api.tune_with(load, out, changes, finish, code_changed, terminal)
    _print_end(run, out, as_json)


def _print_end(run: "Run", out: str, as_json: bool) -> None:
    from landrace.cli.board import print_outcome
    from landrace.cli.tuning_board import print_tuning_outcome
    from landrace.runs.state import RunState

    if as_json:
        print_json(run.status)
        return
    say("")
    if isinstance(run.state, RunState):
        print_outcome(run.state)
    else:
        print_tuning_outcome(run.state)
    say("\nNext:")
    say("  " + command("landrace", "export", out, "--to", f"models/{run.state.store.name}"))
    say("  " + command("landrace", "ui", out))
    say("  " + command("landrace", "report", out))


def init() -> None:
    """Print a commented search file."""
    print(files("landrace.cli").joinpath("search.yaml").read_text(encoding="utf-8"), end="")


def status(
    run: options.RunFolder,
    top: Annotated[int, Option(min=1, help="Candidates to show.")] = 20,
    as_json: options.Json = False,
) -> None:
    """Show a run's progress, leaderboard and champions."""
    from landrace import api
    from landrace.cli.board import print_status
    from landrace.cli.tuning_board import print_tuning_status
    from landrace.runs.state import RunState

    opened = api.open_run(run)
    if as_json:
        print_json(opened.status)
    elif isinstance(opened.state, RunState):
        print_status(opened.state, opened.status, top)
    else:
        print_tuning_status(opened.state, opened.status, top)


def ui(
    run: options.RunFolder,
    port: Annotated[
        int | None, Option(min=0, max=65535, help="By default the first free from 5000.")
    ] = None,
) -> None:
    """Serve the MLflow UI for a run, on this machine only."""
    from landrace import api
    from landrace.tracking.ui import serve

    def announce(link: str) -> None:
        print(link, flush=True)
        say("Ctrl-C stops the server.", stderr=True)

    (opened := api.open_run(run)).complete_reports()
    serve(opened.state, port, announce)


def report(
    run: options.RunFolder,
    to: Annotated[
        Path | None, Option(metavar="FILE", help="By default report.html in the run.")
    ] = None,
    parts: Annotated[
        Path | None, Option(metavar="DIR", help="Also write PDFs and a CSV here.")
    ] = None,
) -> None:
    """Write one self-contained HTML report."""
    from landrace import api

    say(str(api.open_run(run).report(to, parts)))


def compare(
    data: options.Data,
    recipes: Annotated[
        list[str], Argument(metavar="RECIPE...", help="Files, presets or timm models.")
    ],
    out: Out,
    folds: Annotated[int, Option(min=1, max=50, help="Cross-validate over this many folds.")] = 1,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    workers: options.Workers = None,
    gpus: options.Gpus = None,
    address: options.Address = None,
    as_json: options.Json = False,
) -> None:
    """Train several recipes on the same splits, and write the papers' comparison table."""
    from landrace import api
    from landrace.cli.live import Terminal

    changes = changes_from(assignments, seed=seed, workers=workers, gpus=gpus, address=address)
    with Terminal() as terminal:
        state = api.run_comparison(data, recipes, out, folds, changes, terminal)
    from landrace.reports.comparison import BRIEF_COLUMNS, Comparison

    comparison = Comparison(state)
    if as_json:
        print_json({"models": comparison.rows(), "notes": comparison.notes()})
        return
    header, *rows = comparison.table(BRIEF_COLUMNS)
    console().print(table(header, rows))
    for note in comparison.notes()[1:]:
        say(note)
    say(f"\nThe full table is in {out}, as comparison.md, .csv and .tex, and in report.html.")


def sync(run: options.RunFolder) -> None:
    """Mirror a run to MLFLOW_TRACKING_URI, or rebuild its own MLflow database."""
    from landrace import api

    say(f"Mirrored to {api.open_run(run).sync()}")


def clean(
    runs: Annotated[list[str] | None, Argument(metavar="[RUN]...", help="Runs to thin.")] = None,
    cache: Annotated[bool, Option("--cache", help="With runs, free the cache as well.")] = False,
) -> None:
    """Free the cache or, given runs, the checkpoints of their candidates that lost."""
    from landrace import api
    from landrace.util.cache_folder import cache_folder, clear_cache
    from landrace.util.files import in_units

    for run in [api.open_run(location) for location in runs or []]:
        say(f"Freed {in_units(run.clean())} in {run.state.store}.")
    if cache or not runs:
        say(f"Freed {in_units(clear_cache())} in {cache_folder()}.")
