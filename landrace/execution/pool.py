"""The workers of a run, and those of a run on this machine."""

import math
import os
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

from landrace.config import Operation
from landrace.execution.ray_start import start_private_ray
from landrace.runs.recorder import Clock
from landrace.train.shared_files import Context
from landrace.util.errors import InputError, LandraceError, last_line
from landrace.util.machine import cores, free_memory
from landrace.util.units import duration

Result = TypeVar("Result")

BYTES_PER_WORKER = 2.5e9
WAIT_FOR_WORKERS_SECONDS = 1200
_MAX_CPU_WORKERS = 8


class Pool:
    """How many workers there are, what each one holds, and how to reach them."""

    workers: int
    threads: int
    gpus: int
    """That the workers use."""
    bundle: dict[str, float]
    """The Ray resources of one worker."""
    scratch: str | None = None
    has_other_nodes = False
    """Whether workers may be on machines that have to fetch their inputs."""

    def __init__(self, stack: ExitStack) -> None:
        self.stack, self.clock = stack, Clock()

    @property
    def gpu(self) -> bool:
        return self.gpus > 0

    def count_on(self, clock: Clock) -> None:
        """From now on, tell this clock how many workers and GPUs there are."""
        self.clock = clock
        self._count()

    def _count(self) -> None:
        self.clock.count_workers(self.workers, self.gpus)

    def gather(self, patience_seconds: float) -> None:
        """Wait for the workers, and leave as `workers` the number that really came."""

    def stop_growing(self) -> None:
        """Make do with the workers that come within a minute of each other."""

    def call_on_a_node(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Like `call`, but it does not wait for a busy worker's place."""
        return self.call(function, *arguments)

    def wait_for_all(self) -> None:
        """For a training that needs every worker."""

    def too_few(self, there: int) -> LandraceError:
        return LandraceError(
            f"The training needs {self.workers} workers, and only {there} came within "
            f"{duration(WAIT_FOR_WORKERS_SECONDS)}. See why with `ray status`, or run the same "
            "command with fewer --workers."
        )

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
            self._count()

    def open(self, context: Context) -> None:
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


class ImaginedPool(Pool):
    """GPUs that are not at hand, for a plan that will not be run."""

    def __init__(self, stack: ExitStack, operation: Operation, gpus: int) -> None:
        super().__init__(stack)
        self.workers, self.threads, self.gpus = operation.workers or gpus, 2, gpus


def local_gpus() -> int:
    import torch

    given = {"SLURM_GPUS_ON_NODE", "CUDA_VISIBLE_DEVICES"} & os.environ.keys()
    if "SLURM_JOB_ID" in os.environ and not given:
        # The job asked for none, and those that it can see are other people's.
        return 0
    return torch.cuda.device_count() or int(torch.backends.mps.is_available())


class LocalPool(Pool):
    """One worker for each GPU, or as many as the cores and memory can serve."""

    def __init__(self, stack: ExitStack, operation: Operation, most_jobs: int = 4096) -> None:
        import torch

        super().__init__(stack)
        cuda, present = torch.cuda.device_count(), local_gpus()
        self._wants_any_gpu = operation.gpus is None
        self._gpus = present if operation.gpus is None else operation.gpus
        if self._gpus > present:
            raise InputError(
                f"--gpus is {self._gpus}, but this machine has {present}. Lower it, or join a "
                "cluster with --address."
            )
        usable = cores()
        # Several small workers train more in total than one that is spread over every core.
        by_cores = usable // (operation.threads or (1 if usable < 4 else 2))
        by_memory = int((free_memory() - BYTES_PER_WORKER) // BYTES_PER_WORKER)
        fitting = self._gpus or max(1, min(by_cores, by_memory, _MAX_CPU_WORKERS))
        self.workers = operation.workers or min(fitting, most_jobs)
        self.threads = operation.threads or max(1, usable // self.workers)
        self.bundle, self.gpus = {"CPU": self.threads}, min(self._gpus, self.workers)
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

    def open(self, context: Context) -> None:
        self.start()

    def start(self) -> None:
        """Start a private Ray with room for these workers."""
        self.scratch = start_private_ray(self.stack, self.workers * self.threads, self.cuda_devices)
