"""Tell what an error says about the device. CUDA's libraries give their causes only as text."""

from collections.abc import Iterator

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
