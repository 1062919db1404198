"""Start or join Ray. A private Ray stays on loopback and calls nothing outside this machine."""

import logging
import os
import secrets
import signal
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from landrace.execution.reaper import MARK, reaping
from landrace.util.errors import LandraceError
from landrace.util.guards import USERS_HOME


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
        USERS_HOME: str(real),
        "HOME": str(home),
        "USERPROFILE": str(home),
        # Workers already fill the cores; a second pool in NumPy would only spin against them.
        "OPENBLAS_NUM_THREADS": "1",
    }


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None) if value is None else os.environ.update({name: value})


@contextmanager
def children_block_sigterm() -> Iterator[None]:
    """Slurm signals every process. If Ray's died first, the driver would hang and then abort."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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


def ray_folder(stack: ExitStack) -> str:
    """When `stack` closes, it is removed and every process that has it as its home is ended."""
    # Ray puts sockets here, and their paths may be at most about 100 bytes long.
    short = None if sys.platform == "win32" or len(tempfile.gettempdir()) < 20 else "/tmp"
    scratch = tempfile.mkdtemp(prefix="lr", dir=short)
    stack.enter_context(reaping(scratch))
    return scratch


def start_private_ray(stack: ExitStack, cpus: int, gpus: int) -> str:
    """It runs until `stack` closes. Returns its scratch folder."""
    _keep_ray_on_loopback()
    import ray

    if ray.is_initialized():
        raise LandraceError("Ray is running in this program. Pass address='auto' to use it.")
    scratch = ray_folder(stack)
    with _environment(private_environment(Path(scratch))), children_block_sigterm():
        init_ray(
            stack,
            address="local",
            num_cpus=cpus,
            num_gpus=gpus,
            include_dashboard=False,
            object_store_memory=200_000_000,
            _temp_dir=scratch,
        )
    stack.callback(_stop_private_ray)
    return scratch


def _stop_private_ray() -> None:
    """Its processes block SIGTERM, so Ray would wait in vain for each of them."""
    import ray

    with patch.object(subprocess.Popen, "terminate", subprocess.Popen.kill):
        ray.shutdown()
