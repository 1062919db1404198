"""Turn a worker's exception into a kind of failure. CUDA gives its causes only as text."""

import os
import traceback
from collections.abc import Iterator

from landrace.runs.records import Failure, FailureKind
from landrace.util.errors import LandraceError

_OUT_OF_MEMORY = (
    "out of memory",
    "allocate memory",
    "bad_alloc",
    "_alloc_failed",
    "_allocation_failed",
    # cuDNN says these when no algorithm's workspace fits.
    "unable to find an engine",
    "unable to find a valid cudnn algorithm",
)
# An illegal memory access or a device-side assert is left out, since a network can cause those.
_HARDWARE = (
    "ecc error",
    "nvlink error",
    "launch failure",
    "launch timed out",
    "busy or unavailable",
    "hardware stack error",
    "cuda error: unknown error",
    "cuda unknown error",
    "no cuda-capable device",
    "no cuda gpus are available",
    "gpu is lost",
)


class DivergedError(Exception):
    """The loss is no longer a number."""


class DeviceError(RuntimeError):
    """The GPU is at fault, and not the candidate."""


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    """A failure inside a CUDA graph's capture comes out wrapped in the capture's own."""
    while error:
        yield error
        error = error.__cause__ or error.__context__


def _says(error: BaseException, phrases: tuple[str, ...]) -> bool:
    return isinstance(error, RuntimeError) and any(p in str(error).lower() for p in phrases)


def is_out_of_memory(error: BaseException) -> bool:
    return any(
        isinstance(each, MemoryError)
        or type(each).__name__ == "OutOfMemoryError"
        or _says(each, _OUT_OF_MEMORY)
        for each in _with_causes(error)
    )


def is_hardware_fault(error: BaseException) -> bool:
    return any(isinstance(e, DeviceError) or _says(e, _HARDWARE) for e in _with_causes(error))


def failure_of(error: Exception) -> Failure:
    """The kind of failure that an exception on a worker stands for."""
    if isinstance(error, DivergedError):
        return Failure(FailureKind.DIVERGED, str(error))
    if isinstance(error, OSError | LandraceError):
        return Failure(FailureKind.ENVIRONMENT, str(error))
    if is_out_of_memory(error):
        return Failure(FailureKind.OUT_OF_MEMORY, "not even the smallest micro-batch fits")
    cause = f"{type(error).__name__}: {str(error)[:500]}"
    for place in traceback.extract_tb(error.__traceback__)[-1:]:
        cause += f" ({os.path.basename(place.filename)}, line {place.lineno})"
    return Failure(
        FailureKind.HARDWARE if is_hardware_fault(error) else FailureKind.EXCEPTION, cause
    )
