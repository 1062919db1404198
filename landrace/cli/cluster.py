"""The command that starts a detached job on a cluster from `ray up`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from landrace.cli.output import command, say


def submit(
    cluster: Annotated[Path, Argument(metavar="CLUSTER_FILE", help="The file given to `ray up`.")],
    words: Annotated[
        list[str], Argument(metavar="COMMAND...", help="A search, train or compare command.")
    ],
    name: Annotated[str | None, Option(help="The job's name. Give it before CLUSTER_FILE.")] = None,
) -> None:
    """Start a search, training or comparison on a cluster, and return at once."""
    from landrace.execution.submit import submit_job

    job, run = submit_job(cluster, words[words[0] == "--" :], name)
    say(f"Submitted {job}. It runs on without this machine.\n")
    say("Follow it:  " + command("ray", "exec", cluster, f"ray job logs --follow {job}"))
    say("Stop it:    " + command("ray", "exec", cluster, f"ray job stop {job}"))
    ui = command("landrace", "ui", run, "--port", 5000)
    say("MLflow UI:  " + command("ray", "exec", cluster, "-p", 5000, ui))
