"""The workers of a run on this machine, and a private Ray to run them that stays on loopback."""

import logging
import math
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from landrace.config import Operation
from landrace.core.errors import InputError, LandraceError, last_line
from landrace.core.machine import cores, free_memory
from landrace.driver.orders import Workshop
from landrace.driver.reaper import MARK, reaping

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

    def run(self, function: Callable[..., Result], *arguments: Any, retries: int = 0) -> Result:
        """Run a function on a worker."""
        import ray

        needs = {"num_cpus": self.bundle.get("CPU", 0), "num_gpus": self.bundle.get("GPU", 0)}
        again = {"max_retries": retries, "retry_exceptions": True} if retries else {}
        try:
            task = ray.remote(max_calls=1, **needs, **again)(function)
            result: Result = ray.get(task.remote(*arguments))
        except ray.exceptions.RayError as error:
            raise LandraceError(f"A worker could not run landrace: {last_line(error)}") from None
        return result

    def most_sharers(self) -> int:
        """How many workers the cores and memory beside a GPU can serve; 1 under `--workers`."""
        return 1

    def share(self, sharers: int) -> None:
        """Put up to this many workers on each GPU, in place of one."""
        if sharers > 1 and (sharers := min(sharers, self.most_sharers())) > 1:
            self.workers *= sharers
            self.threads = max(1, self.threads // sharers)
            self.bundle = {"GPU": gpu_share(sharers, 1)}

    def open(self, shop: Workshop) -> None:
        """Get ready to run jobs."""
        raise NotImplementedError

    def slots(self) -> int:
        return self.workers

    def describe(self) -> str:
        kind = "GPU" if self.gpu else "CPU"
        threads = "" if self.gpu else f" with {self.threads} thread{'s' * (self.threads > 1)}"
        return f"{self.workers} {kind} worker{'s' * (self.workers > 1)}{threads}"


def gpu_share(workers: int, gpus: int) -> float:
    """A worker's part of one GPU. Ray counts in ten-thousandths, so round down."""
    return math.floor(1e4 / math.ceil(workers / gpus)) / 1e4


def private_environment(home: Path) -> dict[str, str]:
    """The variables under which Ray asks no cloud for metadata, with caches left in place."""
    real = Path.home()
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    kept = {
        "XDG_CACHE_HOME": real / ".cache",
        "AWS_SHARED_CREDENTIALS_FILE": real / ".aws" / "credentials",
        "AWS_CONFIG_FILE": real / ".aws" / "config",
        "PYTHONUSERBASE": site.getuserbase(),
    }
    return {
        **{name: os.environ.get(name, str(path)) for name, path in kept.items()},
        "LANDRACE_CACHE": os.path.expanduser(os.environ.get("LANDRACE_CACHE", "")),
        MARK: str(home),
        # Ray renames its processes, which would otherwise overwrite the mark.
        "SPT_NOENV": "1",
        "HOME": str(home),
        "USERPROFILE": str(home),
        # Workers already fill the cores; a second pool in NumPy would only spin against them.
        "OPENBLAS_NUM_THREADS": "1",
    }


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})


def init_ray(stack: ExitStack, **options: Any) -> None:
    """Start or join Ray until `stack` closes, with our signals and output left as they are."""
    import ray
    from ray._private import ray_constants, utils, worker

    # Ray prints the deaths of workers to standard output, and has no setting to stop it.
    stack.enter_context(patch.object(worker, "print_to_stdstream", lambda *data, **more: None))
    stack.callback(ray.shutdown)
    # Ray's two handlers would turn SIGTERM into an abort with a native stack dump.
    with (
        patch.object(utils, "set_sigterm_handler"),
        patch.object(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        ray.init(log_to_driver=False, logging_level=logging.CRITICAL, **options)


def _keep_ray_on_loopback() -> None:
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    # A token of this process's own, so that none is read from or written to the user's home.
    os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))
    os.environ.setdefault("RAY_AUTH_MODE", "token")
    if constants := sys.modules.get("ray._private.ray_constants"):
        # A program that imported Ray first has had the variable read already.
        vars(constants)["ENABLE_RAY_CLUSTER"] = False


class LocalPool(Pool):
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
        self._most_sharers = max(1, min(by_cores, by_memory) // self._gpus) if free else 1

    def check_gpus(self) -> None:
        from landrace.train.gpu_check import build_problem, kernel_problem

        problem = build_problem() if self._wants_any_gpu else ""
        if self.cuda_devices:
            problem = self.call(kernel_problem, self.cuda_devices)
        if problem:
            raise LandraceError(problem)

    def most_sharers(self) -> int:
        return self._most_sharers

    def open(self, shop: Workshop) -> None:
        self.start()

    def start(self) -> None:
        _keep_ray_on_loopback()
        import ray

        if ray.is_initialized():
            raise LandraceError("Ray is running in this program. Pass address='auto' to use it.")
        # Ray puts sockets here, and their paths may be at most about 100 bytes long.
        short = None if sys.platform == "win32" or len(tempfile.gettempdir()) < 20 else "/tmp"
        self.scratch = tempfile.mkdtemp(prefix="lr", dir=short)
        self.stack.enter_context(reaping(self.scratch))
        with environment(private_environment(Path(self.scratch))):
            init_ray(
                self.stack,
                address="local",
                num_cpus=self.workers * self.threads,
                num_gpus=self.cuda_devices,
                include_dashboard=False,
                object_store_memory=200_000_000,
                _temp_dir=self.scratch,
            )
