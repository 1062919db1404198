"""The workers of a Ray cluster: those that it has, and those that it can get."""

import math
import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import psutil
import ray
from ray.exceptions import RayError

from landrace.config import Operation
from landrace.execution import pool
from landrace.execution.autoscaler import cluster_file, is_launching, on_node, request_nodes
from landrace.execution.capacity import Capacity, Resources, capacity, fits, size_pool
from landrace.execution.node_checks import CHECK_SECONDS, NodeChecks
from landrace.execution.pool import BYTES_PER_WORKER, Pool, Result
from landrace.execution.ray_start import init_ray
from landrace.train.shared_files import INPUTS, Context
from landrace.util.errors import InputError, LandraceError, last_line
from landrace.util.guards import TELEMETRY_OFF
from landrace.util.store import Store
from landrace.util.units import duration

AUTOSCALER_ANSWER_SECONDS = 20
_STRAGGLER_SECONDS = 60


def _connect(stack: ExitStack, address: str) -> None:
    if ray.is_initialized():
        return
    jobs = (
        address
        if address.startswith("http")
        else f"http://{address.split('//')[-1].split(':')[0]}:8265"
    )
    from_elsewhere = (
        "--address works only on a node of the cluster. From another machine, put "
        f"`landrace submit {jobs}` in place of `landrace`, and leave --address out."
    )
    if "://" in address:
        raise InputError(from_elsewhere)
    try:
        if address != "auto":
            # Ray itself would go on trying for many minutes.
            host, _, port = address.rpartition(":")
            socket.create_connection((host, int(port)), timeout=5).close()
            if not any(p.info["name"] == "raylet" for p in psutil.process_iter(["name"])):
                raise InputError(from_elsewhere)
        init_ray(stack, address=address, runtime_env={"env_vars": TELEMETRY_OFF})
    except (OSError, ValueError, RuntimeError, RayError) as error:
        raise InputError(f"No Ray cluster can be joined at {address}: {error}") from None


class ClusterPool(Pool):
    """Workers on a running cluster, which may still be starting its nodes."""

    has_other_nodes = True

    def __init__(
        self,
        stack: ExitStack,
        operation: Operation,
        most_jobs: int,
        say: Callable[[str], None],
        only_looking: bool = False,
    ) -> None:
        """With `only_looking`, it asks for no node to learn whether there are GPUs."""
        super().__init__(stack)
        self._say = say
        _connect(stack, operation.address or os.environ["RAY_ADDRESS"])
        self._last_worker_seen = time.monotonic()
        most = self._capacity(cluster_file(), patient=operation.gpus is None)
        unsure = most.elastic and not most.gpus and operation.gpus is None and not only_looking
        if unsure and self._can_start_a_gpu():
            most = Capacity([{"GPU": 1}] * (operation.workers or 1), elastic=True)
            say("This cluster does not say how many GPUs it can start. Ask for more with --gpus.")
        workers, self.threads, self.bundle = size_pool(operation, most)
        self.workers = min(operation.workers or most_jobs, workers)
        self.gpus = self._gpus_of(self.workers)
        self._wanted, self._elastic = self.workers, most.elastic
        self._limit = workers if operation.workers or operation.gpus else most_jobs
        self._may_share = self.gpu and not operation.workers
        self._checks = NodeChecks(self.gpu)
        self._counted = (0.0, 0)
        self._asked, self._asked_at, self._asking = 0, 0.0, stack.enter_context(ExitStack())

    @staticmethod
    def _live() -> dict[str, Resources]:
        return {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}

    def _gpus_of(self, workers: int) -> int:
        share = self.bundle.get("GPU")
        return math.ceil(workers / round(1 / share)) if share else 0

    def _present(self) -> int:
        """The workers that the live nodes can hold. The clock is told of them."""
        workers = min(self._limit, fits(list(self._live().values()), self.bundle))
        self.clock.count_workers(workers, self._gpus_of(workers) * bool(self._asked))
        if self._elastic and self._asked and workers < self._wanted:
            self._ask_for_what_can_come(workers)
        return workers

    def _count(self) -> None:
        self._present()

    def _capacity(self, autoscaling: dict[str, Any] | None, patient: bool) -> Capacity:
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

    def _can_start_a_gpu(self) -> bool:
        """Such an autoscaler tells only by what it does when it is asked for one."""
        with ExitStack() as asking:
            request_nodes(asking, [{"GPU": 1}])
            deadline = time.monotonic() + AUTOSCALER_ANSWER_SECONDS
            while time.monotonic() < deadline:
                if is_launching() or any(node.get("GPU") for node in self._live().values()):
                    return True
                time.sleep(1)
        return False

    def _check_patience(self, slots: int) -> None:
        if slots:
            self._last_worker_seen = time.monotonic()
        elif time.monotonic() - self._last_worker_seen > pool.WAIT_FOR_WORKERS_SECONDS:
            raise LandraceError(
                f"No worker has joined for {duration(pool.WAIT_FOR_WORKERS_SECONDS)}. See why with "
                "`ray status` or `landrace check`, and run the same command to resume."
            )

    def _request(self) -> None:
        if not self._asked:
            self._ask_for(self._wanted)

    def _ask_for(self, workers: int) -> None:
        if workers != self._asked:
            self._asking.close()
            request_nodes(self._asking, [self.bundle] * workers)
        self._asked, self._asked_at = workers, time.monotonic()

    def _ask_for_what_can_come(self, there: int) -> None:
        """Ray's newer autoscaler starts nothing for a request that it cannot meet in full."""
        if there >= self._asked:
            self._ask_for(there + 1)
        elif time.monotonic() - self._asked_at > AUTOSCALER_ANSWER_SECONDS:
            self._ask_for(self._asked if is_launching() else there + 1)

    def _wait_for_a_worker(self) -> None:
        self._request()
        self._check_patience(1)
        if not self._present():
            self._say("Waiting for the first worker to join.")
        while not self._present():
            self._check_patience(0)
            time.sleep(1)

    def _wait_for_more(self, patience_seconds: float) -> int:
        """Until all have come, or none has for this long. Returns how many there are."""
        self._wait_for_a_worker()
        most, deadline = 0, 0.0
        while (there := self._present()) < self.workers:
            if there > most:
                most, deadline = there, time.monotonic() + patience_seconds
                self._say(f"{there} of {self.workers} workers have joined.")
            if time.monotonic() > deadline:
                break
            time.sleep(1)
        return there

    def gather(self, patience_seconds: float) -> None:
        there = max(1, self._wait_for_more(patience_seconds))
        if there < self.workers:
            self._say(f"Planning for {there}. Any that join later are used too.")
            self.workers, self.gpus = there, self._gpus_of(there)

    def stop_growing(self) -> None:
        self.gather(_STRAGGLER_SECONDS)
        self._limit = self._wanted = self.workers
        self._ask_for(self.workers)

    def call_on_a_node(self, function: Callable[..., Result], *arguments: Any) -> Result:
        self._wait_for_a_worker()
        node = next(node for node, has in self._live().items() if fits([has], self.bundle))
        task = ray.remote(max_calls=1, **on_node(node))(function).remote(*arguments)
        try:
            result: Result = ray.get(task, timeout=CHECK_SECONDS)
        except RayError as error:
            raise LandraceError(f"On a worker's node: {last_line(error).rstrip('.')}.") from None
        return result

    def wait_for_all(self) -> None:
        if (there := self._wait_for_more(pool.WAIT_FOR_WORKERS_SECONDS)) < self.workers:
            raise self.too_few(there)

    def check_gpus(self) -> None:
        """Those of the live nodes. A node that joins later is checked before its first job."""
        self._checks.check_gpus(self._live())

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
        self._count()

    def open(self, context: Context) -> None:
        self._request()
        self._checks.prepare(context)
        self._sound_nodes(wait=True)
        store = Store(context.run)
        there = store.entries(INPUTS)
        for file in {file.sent for file in context.files()}:
            if there.get(file.key, (-1,))[0] != file.size:
                store.upload(file.path, file.key)
        self._wait_for_a_worker()

    def _sound_nodes(self, wait: bool) -> list[Resources]:
        """The live nodes that could hold a worker and have passed their checks."""
        usable = {n: has for n, has in self._live().items() if fits([has], self.bundle)}
        return self._checks.sound(usable, wait)

    def slots(self) -> int:
        if time.monotonic() - self._counted[0] > 1:
            slots = min(self._limit, fits(self._sound_nodes(wait=False), self.bundle))
            self._check_patience(slots)
            self._count()
            self._counted = (time.monotonic(), slots)
        return self._counted[1]
