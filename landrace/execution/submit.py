"""Submit a command to a cluster's Ray Jobs, over the SSH that `ray up` uses."""

import base64
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from landrace.util.errors import InputError, LandraceError
from landrace.util.guards import without_secrets
from landrace.util.store import is_remote

_COMMANDS = ("search", "train", "compare")
_JOBS = "landrace-jobs"


def _ray(*words: object) -> None:
    command = [sys.executable, "-m", "ray.scripts.scripts", *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        output = without_secrets((done.stdout + done.stderr).strip()[-800:])
        raise LandraceError(f"`ray {words[0]}` failed. Is the cluster up?\n{output}")


def job_script(words: list[str], name: str) -> tuple[str, str]:
    """A shell script for the head, and the run that it writes.

    It carries MLflow's variables, which Ray would show to all if they were the job's own.
    """
    words = [
        part for w in words for part in (w.split("=", 1) if re.match("--[a-z-]+=", w) else [w])
    ]
    if words[:1] not in ([command] for command in _COMMANDS) or "--out" not in words[:-1]:
        raise InputError(
            f"Give a {', '.join(_COMMANDS)} command with --out after the cluster file."
        )
    run = words[words.index("--out") + 1]
    if not (is_remote(run) or run.startswith("/")):
        raise InputError(f"--out {run} must be on S3, or an absolute path that every node shares.")
    lines = ['rm -- "$0"', f'cd "$HOME/{_JOBS}"']
    for variable, value in sorted(os.environ.items()):
        if re.fullmatch(r"MLFLOW_\w+", variable):
            lines.append(f"export {variable}={shlex.quote(value)}")
    data = 2 if words[0] == "train" else 1
    for index, word in enumerate(words):
        # Search files and recipes are small and on this machine, so they go along.
        if index != data and word.lower().endswith((".yaml", ".yml")) and os.path.isfile(word):
            own = Path(word).absolute()
            words[index] = f"{name}/{index}/{own.parent.name or 'root'}/{own.name}"
            lines.append(f"mkdir -p {shlex.quote(os.path.dirname(words[index]))}")
            content = base64.b64encode(own.read_bytes()).decode()
            lines.append(f"echo {content} | base64 -d > {shlex.quote(words[index])}")
    return "\n".join([*lines, f"exec {shlex.join(['landrace', *words])}", ""]), run


def submit_job(cluster: Path, words: list[str], name: str | None) -> tuple[str, str]:
    """Returns the job's name and its run."""
    if not cluster.is_file():
        raise InputError(f"{cluster}: no such file.")
    name = name or time.strftime("landrace-%Y%m%d-%H%M%S")
    if not re.fullmatch(r"\w[\w.-]*", name, re.ASCII):
        raise InputError("--name takes letters, digits, dots, dashes and underscores.")
    script, run = job_script(words, name)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, f"{name}.sh")
        path.touch(0o600)
        path.write_text(script, encoding="utf-8", newline="\n")
        _ray("rsync-up", cluster, f"{scratch}/", f"~/{_JOBS}/")
    start = f"ray job submit --no-wait --submission-id {name} -- exec sh ~/{_JOBS}/{name}.sh"
    _ray("exec", cluster, start)
    return name, run
