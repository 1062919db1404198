"""`landrace check`: try what a search would need, before money is spent on one."""

import json
import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal
from uuid import uuid4

from landrace.config import Operation
from landrace.execution import aws
from landrace.execution.pool import LocalPool, Pool
from landrace.execution.submit import is_jobs_address, output_on_head, read_cluster_file
from landrace.util.errors import LandraceError, last_line
from landrace.util.guards import without_secrets
from landrace.util.store import Store, is_remote

LOCAL = "local"
LINE_MARK = "landrace-check "
"""It starts each finding that the head prints, among whatever else SSH and Ray print."""


@dataclass
class Finding:
    """What was tried, and what came of it."""

    name: str
    state: Literal["ok", "failed", "skipped"]
    detail: str

    def as_line(self) -> str:
        return LINE_MARK + json.dumps(asdict(self))


def _tried(name: str, attempt: Callable[[], str], advice: str) -> Finding:
    """One of landrace's own errors already says what to do."""
    try:
        return Finding(name, "ok", attempt())
    except LandraceError as error:
        return Finding(name, "failed", without_secrets(str(error)))
    except Exception as error:
        return Finding(name, "failed", without_secrets(f"{last_line(error).rstrip('.')}. {advice}"))


def _write_and_read(run: str) -> str:
    store, name = Store(run), f".check-{uuid4().hex}"
    made = bool(store.folder and not store.folder.exists())
    store.write(name, b"landrace")
    try:
        store.read(name)
        store.entries("journal")
    finally:
        store.delete(name)
        if made:
            store.remove_if_empty("")
    return f"{socket.gethostname()} can write, read and list {run}."


_STORAGE_ADVICE = "Check that the bucket or folder exists, and this machine's keys or role."


def _storage_from_a_node(pool: Pool, run: str) -> str:
    if not pool.has_other_nodes:
        return _write_and_read(run)
    store, name = Store(run), f".check-{uuid4().hex}"
    store.write(name, b"landrace")
    try:
        return pool.call_on_a_node(_seen_from_here, run, name)
    except LandraceError as error:
        raise LandraceError(
            f"{error} Give the workers rights to {run}, and put it on S3 or a mount that all share."
        ) from None
    finally:
        store.delete(name)


def _seen_from_here(run: str, name: str) -> str:
    Store(run).read(name)
    return _write_and_read(run)


def _first_worker(pool: Pool) -> str:
    from landrace.util.versions import mismatch, versions

    if pool.has_other_nodes and (problem := pool.call_on_a_node(mismatch, versions())):
        raise LandraceError(problem)
    return f"A {'GPU' if pool.gpu else 'CPU'} worker is there."


def _kernel(pool: Pool) -> str:
    from landrace.train.gpu_check import kernel_problem

    pool.check_gpus()
    # That passes over a node whose check gave no answer.
    if pool.gpu and pool.has_other_nodes and (problem := pool.call_on_a_node(kernel_problem, 1)):
        raise LandraceError(problem)
    return "A GPU ran a convolution and its gradient."


def _mlflow() -> Finding:
    if not (uri := os.environ.get("MLFLOW_TRACKING_URI")):
        return Finding("MLflow", "ok", "No server is set, so each run keeps its own database.")
    from landrace.tracking.reach import try_mlflow

    def attempt() -> str:
        try_mlflow(uri)
        return f"{without_secrets(uri)} took a run and a file."

    advice = "Check MLFLOW_TRACKING_URI, its credentials, and the rights to its artifact store."
    return _tried("MLflow", attempt, advice)


def _pool(stack: ExitStack, address: str, gpus: int | None) -> Pool:
    if address == LOCAL:
        return LocalPool(stack, Operation(gpus=gpus))
    from landrace.execution.cluster import ClusterPool

    return ClusterPool(stack, Operation(address=address, gpus=gpus), 1, lambda text: None)


def _from_a_node(address: str, run: str | None, gpus: int | None) -> Iterator[Finding]:
    with ExitStack() as stack:
        pool = _pool(stack, address, gpus)
        yield (worker := _tried("Worker", partial(_first_worker, pool), "See `ray status`."))
        if worker.state == "ok":
            if run:
                yield _tried("Storage", partial(_storage_from_a_node, pool, run), _STORAGE_ADVICE)
            else:
                yield Finding("Storage", "skipped", "Give --out to try where the run will be.")
            kernel = _tried("CUDA", partial(_kernel, pool), "Check the node's driver.")
            no_gpu = Finding("CUDA", "skipped", "There is no GPU, so a search would use CPUs.")
            yield kernel if pool.gpu or kernel.state == "failed" else no_gpu
    yield _mlflow()


def _account(config: dict[str, Any], run: str | None) -> Iterator[Finding]:
    if blanks := sorted(set(re.findall(r"FILL_IN\w*", str(config)))):
        yield Finding("Cluster file", "failed", f"Fill in {', '.join(blanks)}.")
    elif config["provider"]["type"] == "aws":
        advice = "Sign in with `aws configure` or `aws sso login`."
        yield (keys := _tried("Credentials", partial(aws.identity, config), advice))
        if keys.state == "ok":
            advice = "Reading it needs the right servicequotas:GetServiceQuota."
            yield _tried("Quota", partial(aws.quota, config), advice)
            if run and is_remote(run):
                yield _tried("Bucket", partial(_write_and_read, run), _STORAGE_ADVICE)


def _from_the_head(cluster: str, run: str | None, gpus: int | None) -> Iterator[Finding]:
    words = ["check", "auto", "--lines", *(["--out", run] if run else [])]
    try:
        output = output_on_head(cluster, words + (["--gpus", str(gpus)] * (gpus is not None)))
    except LandraceError as error:
        up = "" if is_jobs_address(cluster) else f"\nStart it with `ray up {cluster}`."
        yield Finding("Cluster", "failed", f"{error}{up}")
        return
    found = re.findall(rf"{LINE_MARK}(\{{.*\}})", output)
    yield from (Finding(**json.loads(line)) for line in found)
    if not any('"MLflow"' in line for line in found):
        cause = without_secrets(output.strip()[-600:])
        yield Finding("Cluster", "failed", f"landrace did not run on the head:\n{cause}")


def check(cluster: str, run: str | None, gpus: int | None) -> Iterator[Finding]:
    """`cluster` is a file for `ray up`, a Jobs address, Ray's address on a node, or `local`."""
    if is_jobs_address(cluster):
        yield from _from_the_head(cluster, run, gpus)
    elif cluster in (LOCAL, "auto") or re.fullmatch(r"[\w.-]+:\d+", cluster):
        yield from _from_a_node(cluster, run, gpus)
    else:
        failed = False
        for finding in _account(read_cluster_file(cluster), run):
            failed |= finding.state == "failed"
            yield finding
        if failed:
            yield Finding("Cluster", "skipped", "Put that right first, and check again.")
        else:
            yield from _from_the_head(cluster, run, gpus)
