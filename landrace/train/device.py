"""Choose the device and the number format."""

import ctypes
import gc
import os
import platform
from typing import Any

import torch
from torch import distributed

from landrace.recipes.recipe import Precision
from landrace.train.faults import DeviceError


def best_device(gpu: bool = True) -> torch.device:
    if gpu and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if gpu and torch.backends.mps.is_available():
        return torch.device("mps")
    return torch.device("cpu")


def required_device(gpu: bool) -> torch.device:
    """A worker that was planned as a GPU's never falls back to the CPU."""
    device = best_device(gpu)
    if gpu and device.type == "cpu":
        raise DeviceError("this worker's GPU cannot be used")
    return device


def compute_type(precision: Precision, device: torch.device) -> torch.dtype:
    """`auto` is the fastest format that the hardware computes natively."""
    if precision != "auto":
        chosen: torch.dtype = getattr(torch, precision)
        return chosen
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported():
        return torch.bfloat16
    return torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> Any:
    # CUDA graphs cannot hold autocast's cache of converted weights.
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, mixed, cache_enabled=False)


def exact_arithmetic() -> Any:
    """Without TF32, which would give other answers on a GPU than on a CPU."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)


def keep_freed_memory() -> None:
    """Stop glibc from giving every large tensor back to the kernel, to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        for option, megabytes in ((trim_threshold, 1024), (top_pad, 64), (mmap_threshold, 32)):
            ctypes.CDLL(None).mallopt(option, megabytes << 20)


def limit_kernel_caches() -> None:
    """oneDNN keeps the kernels of every shape that it meets. One network's are all a job needs.

    It reads these at the first convolution.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "512")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "32")


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def synchronize(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize()


def worker_count() -> int:
    """How many workers share this training's batches."""
    return distributed.get_world_size() if distributed.is_initialized() else 1


def worker_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0
