"""Start a job on a cluster: over the SSH that `ray up` uses, or through Ray's Jobs address."""

import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from landrace.execution.job_script import JOBS_FOLDER, JobScript
from landrace.execution.teardown import WATCHING
from landrace.util.errors import InputError, LandraceError, last_line
from landrace.util.guards import without_secrets
from landrace.util.store import is_remote
from landrace.util.yamlfile import read_yaml


def is_jobs_address(cluster: str) -> bool:
    return cluster.startswith(("http://", "https://"))


def _is_private(cluster: str) -> bool:
    """Whether nobody on the way can read what is sent."""
    parts = urlsplit(cluster)
    return parts.scheme != "http" or parts.hostname in ("localhost", "127.0.0.1", "::1")


def read_cluster_file(cluster: str) -> dict[str, Any]:
    path = Path(cluster).expanduser()
    if "provider" not in read_yaml(path):
        raise InputError(f"{cluster} is not a file for `ray up`, since it has no `provider:`.")
    return dict(yaml.safe_load(path.read_bytes()))


def _ray(*words: object) -> str:
    command = [sys.executable, "-m", "ray.scripts.scripts", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        output = without_secrets((done.stdout + done.stderr).strip()[-800:])
        raise LandraceError(f"`ray {words[0]}` failed. Is the cluster up?\n{output}")
    return done.stdout


def _send(cluster: str, script: JobScript) -> str:
    """Returns the command that runs it on the head."""
    with tempfile.TemporaryDirectory() as scratch:
        script.write(scratch)
        _ray("rsync-up", cluster, f"{scratch}/", f"~/{JOBS_FOLDER}/")
    return f"sh ~/{JOBS_FOLDER}/{script.name}.sh"


def _submit_to_address(address: str, script: JobScript) -> Any:
    """Returns the client."""
    import logging

    from ray.exceptions import RayError
    from ray.job_submission import JobSubmissionClient

    logging.getLogger("ray").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        script.write(scratch)
        try:
            client = JobSubmissionClient(address)
            client.submit_job(
                entrypoint=f"exec sh {script.name}.sh",
                submission_id=script.name,
                runtime_env={"working_dir": scratch},
            )
        except (OSError, RuntimeError, ValueError, RayError) as error:
            raise LandraceError(
                f"No job could be started at {address}: {last_line(error)}\nGive the address of "
                "Ray's dashboard, as a rule on port 8265. If the cluster has a token, set "
                "RAY_AUTH_MODE=token and RAY_AUTH_TOKEN."
            ) from None
    return client


def _job_name(name: str | None) -> str:
    if name and not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise InputError("--name takes letters, digits, dots, dashes and underscores.")
    return name or time.strftime("landrace-%Y%m%d-%H%M%S")


def _check_can_go_down(provider: str | None, run: str) -> None:
    if provider in (None, "local"):
        raise InputError("--down ends rented machines, so it needs a cloud's file for `ray up`.")
    if not is_remote(run):
        raise InputError(f"With --down, {run} would be lost with the cluster. Give --out on S3.")


def submit_job(cluster: str, words: list[str], name: str | None, down: bool = False) -> JobScript:
    """`cluster` is a file for `ray up`, or a Jobs address."""
    provider = None if is_jobs_address(cluster) else read_cluster_file(cluster)["provider"]["type"]
    script = JobScript.of(words, _job_name(name), _is_private(cluster))
    if down:
        _check_can_go_down(provider, script.run)
    if not provider:
        _submit_to_address(cluster, script)
        return script
    start = (
        f"ray job submit --no-wait --submission-id {script.name} -- exec {_send(cluster, script)}"
    )
    _ray("exec", cluster, start)
    if down:
        _watch(cluster, script)
    return script


def _watch(cluster: str, script: JobScript) -> None:
    """From outside the job, since stopping a job kills every process that it has started."""
    watch = shlex.join(["landrace", "end-cluster-after", script.name, script.run])
    log = f"~/{JOBS_FOLDER}/{script.name}-down.log"
    confirm = f'timeout 60 sh -c "until grep -q {WATCHING} {log}; do sleep 1; done"'
    try:
        _ray("exec", cluster, f"setsid --fork {watch} </dev/null >{log} 2>&1; {confirm}")
    except LandraceError as error:
        raise LandraceError(
            f"{script.name} was submitted, but nothing will end the cluster, so run `ray down` "
            f"after it. See {log} on the head.\n{error}"
        ) from None


def output_on_head(cluster: str, words: list[str]) -> str:
    """Run a landrace command as a job's would be run, and wait for what it prints."""
    script = JobScript(f"{words[0]}-{_job_name(None)}", words, _is_private(cluster))
    if not is_jobs_address(cluster):
        return _ray("exec", cluster, f"{_send(cluster, script)} || true")
    client = _submit_to_address(cluster, script)
    while not client.get_job_status(script.name).is_terminal():
        time.sleep(1)
    return str(client.get_job_logs(script.name))
