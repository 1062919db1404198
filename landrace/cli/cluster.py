"""Commands for a cluster: try it, and start a detached job on it."""

from contextlib import ExitStack
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Argument, Option

from landrace.cli import options
from landrace.cli.output import command, print_json, say


def submit(
    cluster: Annotated[
        str, Argument(metavar="CLUSTER", help="The file given to `ray up`, or http://HOST:8265.")
    ],
    words: Annotated[
        list[str], Argument(metavar="COMMAND...", help="A search, tune, train or compare command.")
    ],
    name: Annotated[str | None, Option(help="The job's name. Give it before CLUSTER.")] = None,
    down: Annotated[bool, Option("--down", help="End the cluster when the job ends.")] = False,
) -> None:
    """Start a run on a cluster, and return at once."""
    from landrace.execution.submit import is_jobs_address, submit_job

    # No command has an option of that name, so it is ours wherever it stands.
    down, words = down or "--down" in words, [word for word in words if word != "--down"]
    script = submit_job(cluster, words[words[:1] == ["--"] :], name, down)
    job = script.name
    for note in script.notes:
        say(note, stderr=True)
    say(f"Submitted {job}. It runs on without this machine{', and ends the cluster' * down}.\n")
    if is_jobs_address(cluster):
        say("Follow it:  " + command("ray", "job", "logs", "--address", cluster, "--follow", job))
        say("Stop it:    " + command("ray", "job", "stop", "--address", cluster, job))
        return
    say("Follow it:  " + command("ray", "exec", cluster, f"ray job logs --follow {job}"))
    say("Stop it:    " + command("ray", "exec", cluster, f"ray job stop {job}"))
    ui = command("landrace", "ui", script.run, "--port", 5000)
    say("MLflow UI:  " + command("ray", "exec", cluster, "-p", 5000, ui))


def check(
    cluster: Annotated[
        str,
        Argument(metavar="CLUSTER", help="A file for `ray up`, http://HOST:8265, auto or local."),
    ],
    out: Annotated[
        str | None, Option("--out", metavar="RUN", help="Where the run will be kept.")
    ] = None,
    gpus: options.Gpus = None,
    as_json: options.Json = False,
    lines: Annotated[bool, Option("--lines", hidden=True)] = False,
) -> None:
    """Try what a search would need: credentials, quota, storage, a GPU and MLflow."""
    from landrace.workflows.check import check as findings_of

    findings = []
    for finding in findings_of(cluster, out, gpus):
        findings.append(finding)
        if lines:
            print(finding.as_line(), flush=True)
        elif not as_json:
            say(f"{finding.state:8}{finding.name}: {finding.detail}")
    if as_json:
        print_json(list(map(asdict, findings)))
    if any(finding.state == "failed" for finding in findings):
        raise typer.Exit(1)


def end_cluster_after(job: str, run: str) -> None:
    """What `submit --down` leaves running on the head."""
    from landrace.execution import teardown

    teardown.end_cluster_after(job, run)


def slurm_node(context: typer.Context, head: str, words: list[str]) -> None:
    """What cluster/slurm.sbatch runs on each of several nodes. The first runs the command."""
    from landrace.execution.slurm import join_slurm_cluster, wait_for_the_head_to_end

    with ExitStack() as stack:
        if join_slurm_cluster(stack, head):
            context.find_root().command.main(words, prog_name="landrace")
        else:
            wait_for_the_head_to_end(head)
