"""The arithmetic of a network's layers, which needs no network to be built."""

from dataclasses import dataclass
from typing import NamedTuple

from landrace.util.errors import InputError

MAX_DEPTH = 200
WIDTHS = (0.125, 0.25, 0.375, 0.5, 0.75, 1.0)


class Shape(NamedTuple):
    """Of an image or a feature map."""

    height: int
    width: int

    @property
    def area(self) -> int:
        return self.height * self.width

    def halved(self, up: bool = True) -> "Shape":
        return Shape((self.height + up) // 2, (self.width + up) // 2)

    def __str__(self) -> str:
        return (
            f"{self.width} px" if self.width == self.height else f"{self.width} × {self.height} px"
        )


POINT = Shape(1, 1)


def image_shape(image_size: int, aspect_ratio: float) -> Shape:
    """About the area of a square of `image_size`, with this ratio of width to height."""
    if aspect_ratio == 1:
        return Shape(image_size, image_size)
    # Most networks halve their maps five times, and some drop a remainder when they do.
    step, ratio = 32 if image_size >= 128 else 8, max(aspect_ratio, 1 / aspect_ratio)
    short = max(32, step * round(image_size / ratio**0.5 / step))
    long = step * round(min(short * ratio, image_size**2 / short * 1.1) / step)
    return Shape(short, long) if aspect_ratio > 1 else Shape(long, short)


@dataclass(frozen=True)
class Layer:
    """A convolution or dense layer. `shape` is its output's; the stem is stage 1."""

    name: str
    stage: int
    inputs: int
    outputs: int
    kernel: int
    shape: Shape
    batch_norm: bool

    @property
    def parameters(self) -> int:
        return (self.inputs * self.kernel**2 + 1 + self.batch_norm) * self.outputs

    @property
    def macs(self) -> int:
        return self.inputs * self.kernel**2 * self.outputs * self.shape.area

    @property
    def activations(self) -> int:
        return self.outputs * self.shape.area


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
