"""The workers of a run, and those of a run on this machine."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from landrace.config import Operation
from landrace.execution.ray_start import start_private_ray
from landrace.train.tasks import WorkerContext
from landrace.util.errors import InputError, LandraceError, last_line
from landrace.util.machine import cores, free_memory

Result = TypeVar("Result")

BYTES_PER_WORKER = 2.5e9
_MAX_CPU_WORKERS = 8


class Pool:
    """How many workers there are, what each one holds, and how to reach them."""

    workers: int
    threads: int
    gpu: bool
    bundle: dict[str, float]
    """The Ray resources of one worker."""
    scratch: str | None = None

    def __init__(self, stack: ExitStack) -> None:
        self.stack = stack

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a function on hardware like a worker's."""
        if not self.gpu:
            return function(*arguments)
        # A process keeps its share of a GPU's memory until it ends, so the driver takes none.
        from joblib.externals.loky import ProcessPoolExecutor

        with ProcessPoolExecutor(1) as process:
            result: Result = process.submit(function, *arguments).result()
        return result

    def check_gpus(self) -> None:
        """Stop, with the cause, unless every GPU can run a kernel."""
        raise NotImplementedError

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a function on a worker."""
        import ray

        needs = {"num_cpus": self.bundle.get("CPU", 0), "num_gpus": self.bundle.get("GPU", 0)}
        try:
            task = ray.remote(max_calls=1, **needs)(function)
            result: Result = ray.get(task.remote(*arguments))
        except ray.exceptions.RayError as error:
            raise LandraceError(f"A worker could not run landrace: {last_line(error)}") from None
        return result

    def most_workers_per_gpu(self) -> int:
        """How many workers the cores and memory beside a GPU can serve; 1 under `--workers`."""
        return 1

    def share_gpus(self, per_gpu: int) -> None:
        """Put up to this many workers on each GPU, in place of one."""
        if per_gpu > 1 and (per_gpu := min(per_gpu, self.most_workers_per_gpu())) > 1:
            self.workers *= per_gpu
            self.threads = max(1, self.threads // per_gpu)
            self.bundle = {"GPU": gpu_share(per_gpu, 1)}

    def open(self, context: WorkerContext) -> None:
        """Get ready to run jobs."""
        raise NotImplementedError

    def slots(self) -> int:
        """How many workers can take a task just now."""
        return self.workers

    def describe(self) -> str:
        kind = "GPU" if self.gpu else "CPU"
        threads = "" if self.gpu else f" with {self.threads} thread{'s' * (self.threads > 1)}"
        return f"{self.workers} {kind} worker{'s' * (self.workers > 1)}{threads}"


def gpu_share(workers: int, gpus: int) -> float:
    """A worker's part of one GPU. Ray counts in ten-thousandths, so round down."""
    return math.floor(1e4 / math.ceil(workers / gpus)) / 1e4


class LocalPool(Pool):
    """One worker for each GPU, or as many as the cores and memory can serve."""

    def __init__(self, stack: ExitStack, operation: Operation, most_jobs: int = 4096) -> None:
        import torch

        super().__init__(stack)
        cuda, apple = torch.cuda.device_count(), torch.backends.mps.is_available()
        present, self._wants_any_gpu = cuda or int(apple), operation.gpus is None
        self._gpus = present if operation.gpus is None else operation.gpus
        if self._gpus > present:
            raise InputError(
                f"--gpus is {self._gpus}, but this machine has {present}. Lower it, or join a "
                "cluster with --address."
            )
        self.gpu, usable = self._gpus > 0, cores()
        # Several small workers train more in total than one that is spread over every core.
        by_cores = usable // (operation.threads or (1 if usable < 4 else 2))
        by_memory = int((free_memory() - BYTES_PER_WORKER) // BYTES_PER_WORKER)
        fitting = self._gpus or max(1, min(by_cores, by_memory, _MAX_CPU_WORKERS))
        self.workers = operation.workers or min(fitting, most_jobs)
        self.threads = operation.threads or max(1, usable // self.workers)
        self.bundle = {"CPU": self.threads}
        self.cuda_devices = self._gpus if cuda else 0
        if self.cuda_devices:
            self.bundle["GPU"] = gpu_share(self.workers, self.cuda_devices)
        free = self.cuda_devices and not operation.workers
        self._most_workers_per_gpu = max(1, min(by_cores, by_memory) // self._gpus) if free else 1

    def check_gpus(self) -> None:
        from landrace.train.gpu_check import build_problem, kernel_problem

        problem = build_problem() if self._wants_any_gpu else ""
        if self.cuda_devices:
            problem = self.call(kernel_problem, self.cuda_devices)
        if problem:
            raise LandraceError(problem)

    def most_workers_per_gpu(self) -> int:
        return self._most_workers_per_gpu

    def open(self, context: WorkerContext) -> None:
        self.start()

    def start(self) -> None:
        """Start a private Ray with room for these workers."""
        self.scratch = start_private_ray(self.stack, self.workers * self.threads, self.cuda_devices)
