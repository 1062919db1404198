"""The `landrace` command."""

import signal
import sys
from typing import Annotated

import typer

import landrace
from landrace.cli import audit, cluster, models, predict, runs
from landrace.cli.output import say
from landrace.util.errors import InputError, LandraceError
from landrace.util.guards import without_secrets
from landrace.util.machine import collect_garbage_rarely

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for function in (
    *(runs.search, runs.tune, runs.init, runs.status, runs.ui, runs.report, models.export),
    *(predict.predict, models.evaluate, models.train, models.describe, runs.compare),
    *(audit.audit, runs.sync, runs.clean, cluster.check),
):
    app.command()(function)
_THEN_A_COMMAND = {"allow_interspersed_args": False}
app.command(context_settings=_THEN_A_COMMAND)(cluster.submit)
app.command(context_settings=_THEN_A_COMMAND, hidden=True)(cluster.slurm_node)
app.command(hidden=True)(cluster.end_cluster_after)


def _print_version(asked: bool) -> None:
    if asked:
        say(f"landrace {landrace.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Search for the best image classifier that a budget can buy."""


def main() -> None:
    """Run a command. An expected failure becomes one message and an exit status."""
    collect_garbage_rarely()
    # `ray job stop` and batch systems send SIGTERM, which should end a run as cleanly as Ctrl-C.
    for sign in (signal.SIGINT, signal.SIGTERM):
        signal.signal(sign, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        # A pipe on Windows would otherwise refuse most class names.
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="landrace")
    except (LandraceError, OSError) as error:
        say(f"Error: {without_secrets(str(error))}", stderr=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
