"""One node of a Ray cluster inside a Slurm job, with no more than the job was given."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from landrace.execution.pool import local_gpus
from landrace.execution.ray_start import children_block_sigterm, private_environment, ray_folder
from landrace.util.errors import InputError, LandraceError
from landrace.util.machine import cores, free_memory

_HEAD_SECONDS = 300


def _split(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    return host, int(port)


def _wait_for_head(address: str) -> None:
    deadline = time.monotonic() + _HEAD_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(_split(address), timeout=5):
            return
        time.sleep(1)
    raise LandraceError(f"Ray's head did not start at {address}. See the job's output for why.")


def _own_address(head: str) -> str:
    """That of the interface which leads to the head. Ray would aim at a public address to tell."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect(_split(head))
        return str(probe.getsockname()[0])


def _start_ray(stack: ExitStack, head: str, role: list[str]) -> None:
    folder = ray_folder(stack)
    command = [
        *(sys.executable, "-m", "ray.scripts.scripts", "start", "--disable-usage-stats", *role),
        f"--node-ip-address={_own_address(head)}",
        f"--num-cpus={cores()}",
        f"--num-gpus={local_gpus()}",
        f"--memory={free_memory()}",
        "--object-store-memory=200000000",
        f"--temp-dir={folder}",
        # Any free ports, since another job's Ray may be on this node.
        *("--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"),
    ]
    environment, log = os.environ | private_environment(Path(folder)), Path(folder, "start.log")
    with children_block_sigterm(), log.open("w") as output:
        if subprocess.run(command, env=environment, stdout=output, stderr=output).returncode:
            raise LandraceError(f"Ray could not start: {log.read_text()[-800:]}")


def join_slurm_cluster(stack: ExitStack, head: str) -> bool:
    """Start this node's part of Ray, until `stack` closes. Returns whether it is the head."""
    if os.environ.get("RAY_AUTH_MODE") != "token" or "SLURM_NODEID" not in os.environ:
        raise InputError("This is for cluster/slurm.sbatch, which gives the nodes their token.")
    if is_head := os.environ["SLURM_NODEID"] == "0":
        _start_ray(
            stack, head, ["--head", f"--port={_split(head)[1]}", "--include-dashboard=false"]
        )
        os.environ["RAY_ADDRESS"] = head
    else:
        _wait_for_head(head)
        _start_ray(stack, head, [f"--address={head}"])
    return is_head


def wait_for_the_head_to_end(head: str) -> None:
    """Slurm signals every node at once, and the driver needs its workers to stop cleanly."""
    while True:
        try:
            socket.create_connection(_split(head), timeout=60).close()
            time.sleep(2)
        except KeyboardInterrupt:
            continue
        except OSError:
            return
