"""The arithmetic of a network's layers, which needs no network to be built."""

from dataclasses import dataclass

from landrace.util.errors import InputError

MAX_DEPTH = 200
WIDTHS = (0.125, 0.25, 0.375, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Layer:
    """A convolution or dense layer. `side` is its output's; the stem is stage 1."""

    name: str
    stage: int
    inputs: int
    outputs: int
    kernel: int
    side: int
    batch_norm: bool

    @property
    def parameters(self) -> int:
        return (self.inputs * self.kernel**2 + 1 + self.batch_norm) * self.outputs

    @property
    def macs(self) -> int:
        return self.inputs * self.kernel**2 * self.outputs * self.side**2

    @property
    def activations(self) -> int:
        return self.outputs * self.side**2


@dataclass(frozen=True)
class Cost:
    """A whole network's size. `layers` is its depth, as in the name ResNet-50."""

    parameters: int
    macs: int
    layers: int


def scaled(channels: int, width: float) -> int:
    """Channels at a fraction of full width, in multiples of eight."""
    return max(8, round(channels * width / 8) * 8)


def check_shape(name: str, counts: tuple[int, ...], stages: int, width: float) -> None:
    if len(counts) != stages or not all(1 <= count <= MAX_DEPTH for count in counts):
        raise InputError(f"{name} needs {stages} numbers from 1 to {MAX_DEPTH}, not {list(counts)}")
    if not 0 < width <= 1:
        raise InputError(f"width must be above 0 and at most 1, not {width}")
