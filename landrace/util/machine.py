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


def cores() -> int:
    """Physical cores that this process may use, within a container's quota."""
    count = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        allowed = len(os.sched_getaffinity(0))
        # Two hyperthreads of one core still train faster than one.
        count = min(allowed, max(count, 2))
    if quota := _cgroup_limit("cpu.max"):
        count = min(count, quota[0] // quota[1])
    return max(1, count)


def free_memory() -> int:
    """Available bytes, and no more than a container's limit."""
    return min([psutil.virtual_memory().available, *_cgroup_limit("memory.max")])


def collect_garbage_rarely() -> None:
    """For landrace's own processes. By default, collecting takes a quarter of torch's import."""
    gc.set_threshold(200_000)
