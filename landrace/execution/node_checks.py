"""Whether a cluster's nodes are fit for a run: their versions, storage, disk and GPUs."""

import shutil
import socket
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import ray
from ray.exceptions import RayError

from landrace.execution.autoscaler import on_node
from landrace.execution.capacity import Resources
from landrace.train.gpu_check import kernel_problem
from landrace.train.shared_files import Context, SharedFile
from landrace.util import s3
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import LandraceError, last_line
from landrace.util.files import in_units
from landrace.util.guards import without_secrets
from landrace.util.store import Store
from landrace.util.versions import mismatch, versions

CHECK_SECONDS = 120


def inspect_node(
    run: str, token: str, expected: dict[str, str], files: Sequence[SharedFile], late: bool = False
) -> str:
    """What is wrong with this node, or nothing. One that is `late` may have met an outage."""
    if problem := mismatch(expected):
        return problem
    node = socket.gethostname()
    try:
        if late:
            s3.wait_out_outages()
        store = Store(run)
        store.write(f"{token}-{uuid4().hex}", store.read(token))
    except OSError as error:
        return (
            f"The node {node} cannot read and write {run} ({error}). "
            "Give --out on S3 or on a mount that every node shares."
        )
    missing = [file for file in files if not file.present()]
    needed = sum(file.size for file in {*missing, *(file.sent for file in missing)})
    if needed > (free := shutil.disk_usage(cache_folder()).free):
        return f"The node {node} needs {in_units(needed)} of disk, and has {in_units(free)} free."
    return ""


def _passes(checks: dict[str, Any], node: str, wait: bool) -> bool:
    """False while a node's check has no answer. A problem that it finds stops the run."""
    if not ray.wait([checks[node]], timeout=CHECK_SECONDS if wait else 0)[0]:
        return False
    try:
        problem = ray.get(checks[node])
    except ray.exceptions.RayTaskError as error:
        problem = f"A node cannot run landrace: {last_line(error)}"
    except RayError:
        del checks[node]
        return False
    if problem:
        raise LandraceError(without_secrets(problem))
    return True


class NodeChecks:
    """Each node is checked once. Nodes are given by their ids, with what each has."""

    def __init__(self, gpu: bool) -> None:
        """With `gpu`, a node also has to run a kernel on each of its GPUs."""
        self._gpu = gpu
        self._inspection: tuple[Any, ...] = ()
        self._inspections: dict[str, Any] = {}
        self._gpu_checks: dict[str, Any] = {}
        self._sound: set[str] = set()

    def prepare(self, context: Context) -> None:
        """Call this before `sound`. It leaves a file in the run for each node to read."""
        token = f"{context.scratch}/check"
        Store(context.run).write(token, b"landrace")
        self._inspection = (context.run, token, versions(), context.files())

    def _start_gpu_check(self, node: str, has: Resources) -> None:
        task = ray.remote(max_calls=1, **on_node(node))(kernel_problem)
        self._gpu_checks[node] = task.remote(int(has["GPU"]))

    def check_gpus(self, nodes: dict[str, Resources]) -> None:
        with_gpus = [node for node, has in nodes.items() if self._gpu and has.get("GPU")]
        for node in with_gpus:
            self._start_gpu_check(node, nodes[node])
        for node in with_gpus:
            _passes(self._gpu_checks, node, wait=True)

    def sound(self, nodes: dict[str, Resources], wait: bool) -> list[Resources]:
        """Those that have passed so far."""
        for node in nodes.keys() - self._inspections.keys():
            task = ray.remote(max_calls=1, **on_node(node))(inspect_node)
            self._inspections[node] = task.remote(*self._inspection, not wait)
        for node in nodes.keys() - self._gpu_checks.keys() if self._gpu else ():
            self._start_gpu_check(node, nodes[node])
        kinds = [self._inspections, self._gpu_checks] if self._gpu else [self._inspections]
        for node in nodes.keys() - self._sound:
            if all(_passes(checks, node, wait) for checks in kinds):
                self._sound.add(node)
        return [has for node, has in nodes.items() if node in self._sound]
