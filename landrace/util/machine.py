"""This machine's cores and memory, and the callback by which slow steps report progress."""

import gc
import os
from collections.abc import Callable
from pathlib import Path

import psutil

Progress = Callable[[str, int, int], None]
"""Called with a task's name, the units done and the units in all."""


def no_progress(task: str, done: int, total: int) -> None:
    return None


def _cgroup_limit(name: str) -> list[int]:
    path = Path("/sys/fs/cgroup", name)
    words = path.read_text().split() if path.is_file() else ["max"]
    return [] if words[0] == "max" else [int(word) for word in words]


def _from_slurm(name: str) -> int:
    """Zero outside a Slurm job. Many sites do not confine a job to what it was given."""
    return int(os.environ.get(f"SLURM_{name}") or 0)


def cores() -> int:
    """Physical cores that this process may use, within a container's quota or a Slurm job."""
    count = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        allowed = len(os.sched_getaffinity(0))
        # Two hyperthreads of one core still train faster than one.
        count = min(allowed, max(count, 2))
    if quota := _cgroup_limit("cpu.max"):
        count = min(count, quota[0] // quota[1])
    return max(1, min(count, _from_slurm("CPUS_ON_NODE") or count))


def _memory_limits() -> list[int]:
    per_core = _from_slurm("MEM_PER_CPU") * _from_slurm("CPUS_ON_NODE")
    per_gpu = _from_slurm("MEM_PER_GPU") * _from_slurm("GPUS_ON_NODE")
    mebibytes = _from_slurm("MEM_PER_NODE") or per_core or per_gpu
    return _cgroup_limit("memory.max") + [mebibytes * 2**20] * bool(mebibytes)


def free_memory() -> int:
    """Available bytes, and no more than the limit of a container or a Slurm job."""
    return min([psutil.virtual_memory().available, *_memory_limits()])


def memory_share(threads: int) -> float:
    """The bytes that go with this many of the cores."""
    of_all = psutil.virtual_memory().total * min(1, threads / (psutil.cpu_count() or 1))
    return min([of_all, *(limit * min(1, threads / cores()) for limit in _memory_limits())])


def collect_garbage_rarely() -> None:
    """For landrace's own processes. By default, collecting takes a quarter of torch's import."""
    gc.set_threshold(200_000)
