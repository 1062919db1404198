"""The workers that a cluster can hold, from its live nodes and its cluster file."""

import os
from dataclasses import dataclass
from typing import Any

from landrace.config import Operation
from landrace.execution.pool import gpu_share
from landrace.util.errors import InputError

Resources = dict[str, float]


@dataclass(frozen=True)
class Capacity:
    """The nodes that a cluster has or can start."""

    nodes: list[Resources]
    """The most that the cluster can ever hold, as far as that is known."""
    unknown: int = 0
    """Machines that are listed but have not joined, so that their resources are not known."""
    elastic: bool = False
    """An autoscaler may add nodes, and does not say of what kind."""

    @property
    def gpus(self) -> int:
        return int(sum(node.get("GPU", 0) for node in self.nodes))

    @property
    def may_grow(self) -> bool:
        return bool(self.unknown or self.elastic)


def capacity(live: list[Resources], autoscaling: dict[str, Any] | None) -> Capacity:
    """`autoscaling` is the cluster file that `ray up` leaves on the head.

    It is empty for a cluster that cannot grow, and None for an autoscaler without such a file.
    """
    if autoscaling is None:
        return Capacity(live, elastic=True)
    if not autoscaling:
        return Capacity(live, max(0, int(os.environ.get("SLURM_JOB_NUM_NODES", 0)) - len(live)))
    if (provider := autoscaling.get("provider", {})).get("type") == "local":
        return Capacity(live, max(0, len(provider.get("worker_ips", [])) + 1 - len(live)))
    workers = [
        kind.get("resources", {})
        for name, kind in autoscaling.get("available_node_types", {}).items()
        if name != autoscaling["head_node_type"]
        for _ in range(kind.get("max_workers", 0))
    ]
    workers.sort(key=lambda node: (node.get("GPU", 0), node.get("CPU", 0)), reverse=True)
    head = [node for node in live if "node:__internal_head__" in node]
    return Capacity(head + workers[: autoscaling.get("max_workers")] if workers else live)


def fits(nodes: list[Resources], bundle: Resources) -> int:
    """How many workers of this size the nodes can hold."""
    return sum(int(min(node.get(k, 0) / need for k, need in bundle.items())) for node in nodes)


def size_pool(operation: Operation, most: Capacity) -> tuple[int, int, Resources]:
    """The workers to plan for, the threads of each, and the resources of each."""
    gpus = most.gpus if operation.gpus is None else operation.gpus
    if gpus > most.gpus and not most.may_grow:
        raise InputError(f"--gpus is {gpus}, but this cluster can have at most {most.gpus}.")
    if gpus:
        workers, threads = operation.workers or gpus, operation.threads or 2
        return workers, threads, {"GPU": gpu_share(workers, gpus)}
    sizes = [int(node["CPU"]) for node in most.nodes if node.get("CPU")]
    fair = sum(sizes) // operation.workers if operation.workers else 4
    threads = operation.threads or max(1, min(fair, *sizes or [1]))
    bundle: Resources = {"CPU": threads}
    if (operation.workers or 1) > (room := fits(most.nodes, bundle)) and not most.may_grow:
        raise InputError(
            f"This cluster can hold at most {room} workers of {threads} CPUs, "
            f"and the run needs {operation.workers or 1}."
        )
    return operation.workers or max(1, room + most.unknown), threads, bundle
