"""Network shapes, and what they cost without building them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import ceil
from typing import ClassVar, Literal

from landrace.core.errors import InputError

VGG16_CONVOLUTIONS = (2, 2, 3, 3, 3)
FULL_WIDTH = 512
MAX_DEPTH = 200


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
    parameters: int
    macs: int
    layers: int


def scaled(channels: int, width: float) -> int:
    return max(8, round(channels * width / 8) * 8)


def _check_shape(name: str, counts: tuple[int, ...], stages: int, width: float) -> None:
    if len(counts) != stages or not all(1 <= count <= MAX_DEPTH for count in counts):
        raise InputError(f"{name} needs {stages} numbers from 1 to {MAX_DEPTH}, not {list(counts)}")
    if not 0 < width <= 1:
        raise InputError(f"width must be above 0 and at most 1, not {width}")


@dataclass(frozen=True)
class ResNetSpec:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    family: Literal["resnet"] = "resnet"
    block: Literal["basic", "bottleneck"] = "basic"
    depths: tuple[int, ...] = (2, 2, 2, 2)
    width: float = 1.0
    max_width: int = FULL_WIDTH
    """Narrows only the late stages, which hold most parameters, so the early ones stay whole."""

    def __post_init__(self) -> None:
        _check_shape("depths", self.depths, 4, self.width)
        if not 64 <= self.max_width <= FULL_WIDTH:
            raise InputError(f"max_width must be from 64 to {FULL_WIDTH}, not {self.max_width}")

    @property
    def weights(self) -> str:
        return "resnet18.a1_in1k" if self.block == "basic" else "resnet50.a1_in1k"

    @property
    def label(self) -> str:
        narrow = "" if self.width == 1 else f" x{self.width:g}"
        capped = f" max{self.max_width}" * (self.max_width < scaled(FULL_WIDTH, self.width))
        return f"{self.block} {'-'.join(map(str, self.depths))}{narrow}{capped}"

    def block_shape(self, stage: int) -> list[tuple[int, int]]:
        """The kernel and output channels of each convolution in a block of stage 0 to 3."""
        inner = min(scaled(64 << stage, self.width), self.max_width)
        if self.block == "basic":
            return [(3, inner), (3, inner)]
        return [(1, inner), (3, inner), (1, 4 * inner)]

    def layers(self, classes: int, image_size: int) -> Iterator[Layer]:
        channels, side = scaled(64, self.width), ceil(image_size / 2)
        yield Layer("conv1", 1, 3, channels, 7, side, True)
        side = ceil(side / 2)
        for stage, depth in enumerate(self.depths):
            for block in range(depth):
                name, entry = f"layer{stage + 1}.{block}", channels
                out_side = ceil(side / 2) if stage and not block else side
                for number, (kernel, outputs) in enumerate(self.block_shape(stage), 1):
                    side = out_side if kernel == 3 else side
                    yield Layer(
                        f"{name}.conv{number}", stage + 2, channels, outputs, kernel, side, True
                    )
                    channels = outputs
                if not block and (stage or entry != channels):
                    yield Layer(f"{name}.downsample", stage + 2, entry, channels, 1, side, True)
        yield Layer("fc", 6, channels, classes, 1, 1, False)


def pyramid_windows(side: int) -> tuple[int, ...]:
    return tuple(ceil(side / parts) for parts in (2, 3, 4))


def pool_count(image_size: int) -> int:
    """The most poolings, up to VGG's five, that leave the pyramid three distinct windows."""
    return max(n for n in range(6) if len(set(pyramid_windows(image_size >> n))) == 3)


@dataclass(frozen=True)
class PddNetSpec:
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    family: Literal["pddnet"] = "pddnet"
    convolutions: tuple[int, ...] = VGG16_CONVOLUTIONS
    width: float = 1.0
    dense_layers: int = 5
    growth: int = 32
    pyramid: bool = True
    activation: Literal["fts", "relu"] = "fts"
    batch_norm: bool = False

    def __post_init__(self) -> None:
        _check_shape("convolutions", self.convolutions, 5, self.width)
        if not (0 <= self.dense_layers <= MAX_DEPTH and 1 <= self.growth <= 1024):
            raise InputError(f"dense_layers must be 0 to {MAX_DEPTH}, and growth 1 to 1024")

    @property
    def weights(self) -> str:
        return "vgg16.tv_in1k"

    @property
    def label(self) -> str:
        trunk = "-".join(map(str, self.convolutions))
        return f"{trunk} x{self.width:g} +{self.dense_layers}x{self.growth}"

    @property
    def stage_channels(self) -> tuple[int, ...]:
        return tuple(scaled(channels, self.width) for channels in (64, 128, 256, 512, 512))

    def layers(self, classes: int, image_size: int) -> Iterator[Layer]:
        channels, side, norm = 3, image_size, self.batch_norm
        for stage, outputs in enumerate(self.stage_channels):
            for number in range(self.convolutions[stage]):
                yield Layer(f"trunk.{stage}.{number}", stage + 1, channels, outputs, 3, side, norm)
                channels = outputs
            side //= 2 if stage < pool_count(image_size) else 1
        trunk = channels
        for number in range(self.dense_layers):
            yield Layer(f"dense.{number}", 6, channels, self.growth, 3, side, norm)
            channels += self.growth
        if self.pyramid:
            yield Layer("pyramid", 6, 3 * channels, trunk, 1, side, norm)
            channels += trunk
        yield Layer("fc", 6, channels, classes, 1, 1, False)


@dataclass(frozen=True)
class TimmSpec:
    """Any timm model. Its cost is counted on the built network, in `landrace.models`."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    name: str
    family: Literal["timm"] = "timm"

    def __post_init__(self) -> None:
        # timm reads a prefix such as hf-hub: or local-dir: as a place to load from.
        if not self.name.replace(".", "").replace("_", "").replace("-", "").isalnum():
            raise InputError(f"{self.name!r} is not the name of a timm model")

    @property
    def weights(self) -> str:
        return self.name

    @property
    def label(self) -> str:
        return self.name


Spec = ResNetSpec | PddNetSpec | TimmSpec
SPECS: dict[str, type[Spec]] = {"resnet": ResNetSpec, "pddnet": PddNetSpec, "timm": TimmSpec}


@lru_cache(maxsize=256)
def spec_layers(spec: ResNetSpec | PddNetSpec, classes: int, image_size: int) -> tuple[Layer, ...]:
    return tuple(spec.layers(classes, image_size))
