"""Note the hardware and the versions, and check that the GPU really runs a kernel."""

import platform
import shutil
import subprocess
import sys
from importlib import metadata

import psutil
import torch

from benchmarks.gpu.bare_host import PACKAGES
from benchmarks.gpu.part import Record, part_parser, run_part
from landrace import __version__
from landrace.train.device import best_device, compute_type
from landrace.util.machine import cores


def part_device(toy: bool) -> torch.device:
    """The CPU at toy size, and otherwise a CUDA device or an exit."""
    device = best_device(not toy)
    if not toy and device.type != "cuda":
        sys.exit(f"torch {torch.__version__} finds no CUDA device that it can use.")
    return device


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _driver() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    done = subprocess.run(command, capture_output=True, text=True)
    return None if done.returncode else done.stdout.partition("\n")[0]


def measure(record: Record, toy: bool) -> None:
    versions = {"landrace": __version__, "python": platform.python_version()}
    record(
        system=platform.platform(),
        cores=cores(),
        memory_bytes=psutil.virtual_memory().total,
        versions=versions | {package: _version(package) for package in PACKAGES},
    )
    device = part_device(toy)
    # A driver can list a card for which this torch has no kernels.
    ones = torch.ones(1, 1, 8, 8, device=device)
    torch.nn.functional.conv2d(ones @ ones, ones).item()
    record(device=device.type, compute_type=str(compute_type("auto", device)))
    if device.type == "cuda":
        card = torch.cuda.get_device_properties(device)
        record(
            gpu=card.name,
            gpu_memory_bytes=card.total_memory,
            capability=f"{card.major}.{card.minor}",
            cuda=torch.version.cuda,
            cudnn=torch.backends.cudnn.version(),
            driver=_driver(),
        )


if __name__ == "__main__":
    run_part(measure, part_parser(__doc__))
