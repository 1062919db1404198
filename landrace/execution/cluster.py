"""The workers of a Ray cluster: those it has, those it can get, and whether they are sound."""

import os
import shutil
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import ray
import yaml
from ray.autoscaler.sdk import request_resources
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from landrace.config import Operation
from landrace.execution.capacity import Capacity, Resources, capacity, fits, size_pool
from landrace.execution.pool import BYTES_PER_WORKER, Pool, Result
from landrace.execution.ray_start import init_ray
from landrace.train.gpu_check import kernel_problem
from landrace.train.tasks import SharedFile, WorkerContext
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError, LandraceError, last_line
from landrace.util.files import in_units
from landrace.util.guards import TELEMETRY_OFF, without_secrets
from landrace.util.store import Store
from landrace.util.versions import versions

WAIT_FOR_WORKERS_SECONDS = 1200
_REQUEST_EXPIRY_SECONDS = _STRAGGLER_SECONDS = 60
_MUST_MATCH = ("landrace_source", "torch", "timm")


def inspect_node(run: str, token: str, expected: dict[str, str], files: list[SharedFile]) -> str:
    """What is wrong with this node, or nothing."""
    node, own = socket.gethostname(), versions()
    for name in (name for name in _MUST_MATCH if own[name] != expected[name]):
        return (
            f"The node {node} has {name} {own[name]}, but the driver has {expected[name]}. "
            "Install the same on every node, with `ray up` for example."
        )
    try:
        store = Store(run)
        store.write(f"{token}-{uuid4().hex}", store.read(token))
    except OSError as error:
        return (
            f"The node {node} cannot read and write {run} ({error}). "
            "Give --out on S3 or on a mount that every node shares."
        )
    needed = sum(file.size for file in files if not file.present())
    if needed > (free := shutil.disk_usage(cache_folder()).free):
        return f"The node {node} needs {in_units(needed)} of disk, and has {in_units(free)} free."
    return ""


class Requester:
    """Holds the request for nodes, and withdraws it when its driver stops or falls silent.

    A request outlives the driver that made it, and would keep rented GPUs running for ever.
    """

    def __init__(self, bundles: list[Resources], expiry_seconds: float) -> None:
        self._bundles, self._heard = bundles, threading.Event()
        self.renew()
        threading.Thread(target=self._watch, args=(expiry_seconds,), daemon=True).start()

    def renew(self) -> None:
        self._heard.set()
        request_resources(bundles=self._bundles)

    def withdraw(self) -> None:
        request_resources(bundles=[])

    def _watch(self, expiry_seconds: float) -> None:
        while self._heard.wait(expiry_seconds):
            self._heard.clear()
        self.withdraw()
        ray.kill(ray.get_runtime_context().current_actor)


def _on(node: str) -> dict[str, Any]:
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


def _connect(stack: ExitStack, address: str) -> None:
    if ray.is_initialized():
        return
    try:
        if address != "auto":
            # Ray itself would go on trying for many minutes.
            host, _, port = address.removeprefix("ray://").rpartition(":")
            socket.create_connection((host, int(port)), timeout=5).close()
        init_ray(stack, address=address, runtime_env={"env_vars": TELEMETRY_OFF})
    except (OSError, ValueError, RayError) as error:
        raise InputError(f"No Ray cluster can be joined at {address}: {error}") from None


class ClusterPool(Pool):
    """Workers on a running cluster, which may still be starting its nodes."""

    def __init__(
        self, stack: ExitStack, operation: Operation, most_jobs: int, say: Callable[[str], None]
    ) -> None:
        super().__init__(stack)
        self._say = say
        _connect(stack, operation.address or os.environ["RAY_ADDRESS"])
        # The cluster file is on the head, which need not be where this driver runs.
        read = ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.001})(_cluster_file)
        autoscaling = ray.get(read.remote())
        self._last_worker_seen = time.monotonic()
        most = self._capacity(autoscaling, patient=operation.gpus is None)
        workers, self.threads, self.bundle = size_pool(operation, most)
        self.gpu, self.workers = "GPU" in self.bundle, min(operation.workers or most_jobs, workers)
        self._limit = workers if operation.workers or operation.gpus else most_jobs
        self._may_share = self.gpu and not operation.workers
        self._inspection: tuple[Any, ...] | None = None
        self._inspections: dict[str, Any] = {}
        self._gpu_checks: dict[str, Any] = {}
        self._sound: set[str] = set()
        self._counted = (0.0, 0)
        self._requester: Any = None

    @staticmethod
    def _live() -> dict[str, Resources]:
        return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}

    def _capacity(self, autoscaling: dict[str, Any], patient: bool) -> Capacity:
        """A lab's machines show their GPUs only once they have installed landrace and joined."""
        most = capacity(list(self._live().values()), autoscaling)
        if patient and most.unknown:
            self._say("Waiting for the cluster's machines to join.")
        stragglers_until = time.monotonic() + _STRAGGLER_SECONDS
        while patient and most.unknown and time.monotonic() < stragglers_until:
            time.sleep(1)
            most = capacity(list(self._live().values()), autoscaling)
            if len(most.nodes) == 1:
                self._check_patience(0)
                stragglers_until = time.monotonic() + _STRAGGLER_SECONDS
        return most

    def _request(self) -> None:
        if self._requester:
            return
        here = _on(ray.get_runtime_context().get_node_id())
        actor: Any = ray.remote(lifetime="detached", **here)(Requester)
        self._requester = actor.remote([self.bundle] * self.workers, _REQUEST_EXPIRY_SECONDS)
        stop = threading.Event()

        def renew() -> None:
            while not stop.wait(_REQUEST_EXPIRY_SECONDS / 6):
                self._requester.renew.remote()

        def withdraw() -> None:
            stop.set()
            with suppress(RayError):
                ray.get(self._requester.withdraw.remote(), timeout=10)
                ray.kill(self._requester)

        threading.Thread(target=renew, daemon=True).start()
        self.stack.callback(withdraw)

    def _check_patience(self, slots: int) -> None:
        if slots:
            self._last_worker_seen = time.monotonic()
        elif time.monotonic() - self._last_worker_seen > WAIT_FOR_WORKERS_SECONDS:
            raise LandraceError(
                f"No worker has joined for {WAIT_FOR_WORKERS_SECONDS // 60} minutes. See why with "
                "`ray status`, and run the same command to resume."
            )

    def _wait_for_a_worker(self) -> None:
        self._request()
        self._check_patience(1)
        if not fits(list(self._live().values()), self.bundle):
            self._say("Waiting for the first worker to join.")
        while not fits(list(self._live().values()), self.bundle):
            self._check_patience(0)
            time.sleep(1)

    def check_gpus(self) -> None:
        """Those of the live nodes. A node that joins later is checked before its first job."""
        live = {n: has for n, has in self._live().items() if self.gpu and has.get("GPU")}
        for node, has in live.items():
            self._gpu_checks[node] = self._start_gpu_check(node, has)
        for node in live:
            self._passes(self._gpu_checks, node, wait=True)

    def _start_gpu_check(self, node: str, has: Resources) -> Any:
        return ray.remote(max_calls=1, **_on(node))(kernel_problem).remote(int(has["GPU"]))

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        self._wait_for_a_worker()
        return self.run(function, *arguments)

    def most_workers_per_gpu(self) -> int:
        if not self._may_share:
            return 1
        self._wait_for_a_worker()
        needs = {"CPU": self.threads, "memory": BYTES_PER_WORKER}
        nodes = (node for node in self._live().values() if node.get("GPU"))
        return max(1, min((int(fits([node], needs) // node["GPU"]) for node in nodes), default=1))

    def share_gpus(self, per_gpu: int) -> None:
        before = self.workers
        super().share_gpus(per_gpu)
        self._limit *= self.workers // before

    def open(self, context: WorkerContext) -> None:
        store, token = Store(context.run), f"{context.scratch}/check"
        self._request()
        store.write(token, b"landrace")
        self._inspection = (context.run, token, versions(), context.files())
        self._inspect(wait=True)
        there = store.entries("inputs")
        for file in context.files():
            if there.get(file.key, (-1,))[0] != file.size:
                store.upload(file.path, file.key)
        self._wait_for_a_worker()

    @staticmethod
    def _passes(checks: dict[str, Any], node: str, wait: bool) -> bool:
        """False while a node's check has no answer. A problem that it finds stops the run."""
        if not ray.wait([checks[node]], timeout=120 if wait else 0)[0]:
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

    def _inspect(self, wait: bool) -> dict[str, Resources]:
        """The live nodes that could hold a worker and have passed their checks."""
        usable = {n: has for n, has in self._live().items() if fits([has], self.bundle)}
        for node in usable.keys() - self._inspections.keys():
            task = ray.remote(max_calls=1, **_on(node))(inspect_node)
            self._inspections[node] = task.remote(*self._inspection or ())
        for node in usable.keys() - self._gpu_checks.keys() if self.gpu else ():
            self._gpu_checks[node] = self._start_gpu_check(node, usable[node])
        kinds = [self._inspections, self._gpu_checks] if self.gpu else [self._inspections]
        for node in usable.keys() - self._sound:
            if all(self._passes(checks, node, wait) for checks in kinds):
                self._sound.add(node)
        return {node: has for node, has in usable.items() if node in self._sound}

    def slots(self) -> int:
        if time.monotonic() - self._counted[0] > 1:
            slots = min(self._limit, fits(list(self._inspect(wait=False).values()), self.bundle))
            self._check_patience(slots)
            self._counted = (time.monotonic(), slots)
        return self._counted[1]


def _cluster_file() -> dict[str, Any]:
    path = Path.home() / "ray_bootstrap_config.yaml"
    return yaml.safe_load(path.read_bytes()) or {} if path.exists() else {}
