"""Run a kernel on each GPU. Counting GPUs succeeds even with a driver that CUDA then refuses."""

import os
import shutil
import subprocess
from importlib.metadata import version

import torch

# Builds on CUDA 13 need this driver and this kind of card. Those on 12.6 take older ones.
_CUDA13_DRIVER, _CUDA13_CAPABILITY = 580, 7.5


def _cards() -> list[tuple[str, int, float]]:
    """Each NVIDIA card's name, driver and compute capability, as its driver reports them."""
    query = ["nvidia-smi", "--query-gpu=name,driver_version,compute_cap", "--format=csv,noheader"]
    if not shutil.which(query[0]):
        return []
    lines = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    rows = [row for line in lines if len(row := line.split(", ")) == 3 and row[2][0].isdigit()]
    return [(name, int(driver.split(".")[0]), float(kind)) for name, driver, kind in rows]


def _advice(cause: str) -> str:
    cards = _cards()
    old = any(driver < _CUDA13_DRIVER or kind < _CUDA13_CAPABILITY for _, driver, kind in cards)
    build = "cu126" if old or not cards else "cu130"
    packages = " ".join(f"{n}=={version(n).split('+')[0]}" for n in ("torch", "torchvision"))
    found = "".join(dict.fromkeys(f" {name} has driver {driver}." for name, driver, _ in cards))
    return (
        f"{cause.rstrip('.')}.{found} If the driver or card does not suit torch "
        f"{torch.__version__}, install a build that does:\n"
        f"  pip install --force-reinstall {packages} "
        f"--index-url https://download.pytorch.org/whl/{build}\n"
        "Leave out a faulty card with CUDA_VISIBLE_DEVICES, or train on the CPU with --gpus 0."
    )


def kernel_problem(gpus: int) -> str:
    """Why one of the first `gpus` cannot train, or nothing. Call it in a process that then ends."""
    for index in range(gpus):
        try:
            images = torch.ones(2, 3, 8, 8, device=f"cuda:{index}", requires_grad=True)
            features = torch.nn.functional.conv2d(images, images.detach()[:, :, :3, :3]).flatten(1)
            total = (features @ features.T).sum()
            total.backward()
            total.item()
        except (RuntimeError, AssertionError) as error:
            return _advice(f"GPU {index} cannot be used: {str(error).strip().splitlines()[0]}")
    return ""


def build_problem() -> str:
    """Why this machine's NVIDIA card would stay idle, if torch was built without CUDA."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if torch.version.cuda or torch.version.hip or hidden or not _cards():
        return ""
    return _advice("This machine has an NVIDIA GPU, but this build of torch has no CUDA")
