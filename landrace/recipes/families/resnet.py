"""ResNet at any stage depths, as the ResNet197 paper searches them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from landrace.recipes.family import Family, NetworkSpec, starting_genome
from landrace.recipes.genes import Choice, Genome, Int
from landrace.recipes.layers import POINT, WIDTHS, Layer, Shape, check_shape, scaled
from landrace.util.errors import InputError

FULL_WIDTH = 512
_MAX_DEPTHS = {"depth1": 6, "depth2": 16, "depth3": 48, "depth4": 6}


@dataclass(frozen=True)
class ResNetSpec(NetworkSpec):
    """A stem and four stages of basic or bottleneck blocks."""

    family: Literal["resnet"] = "resnet"
    block: Literal["basic", "bottleneck"] = "basic"
    depths: tuple[int, ...] = (2, 2, 2, 2)
    width: float = 1.0
    max_width: int = FULL_WIDTH
    """Narrows only the late stages, which hold most parameters, so the early ones stay whole."""

    def __post_init__(self) -> None:
        check_shape("depths", self.depths, 4, self.width)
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

    @property
    def pretrained_depths(self) -> tuple[int, ...]:
        return (2, 2, 2, 2) if self.block == "basic" else (3, 4, 6, 3)

    @property
    def takes_teacher(self) -> bool:
        return True

    @property
    def intact_stages(self) -> int:
        if self.width < 1:
            return 0
        for stage, source in enumerate(self.pretrained_depths):
            if self.max_width < 64 << stage:
                return stage + 1
            if self.depths[stage] < source:
                return stage + 2
        return 5

    def in_timm(self) -> tuple[str, dict[str, Any]] | None:
        """Its stem is always 64 channels wide."""
        channels = [self.block_shape(stage)[0][1] for stage in range(4)]
        arguments = {"layers": list(self.depths), "channels": channels}
        return (self.weights.split(".")[0], arguments) if self.width == 1 else None

    def block_shape(self, stage: int) -> list[tuple[int, int]]:
        """The kernel and output channels of each convolution in a block of stage 0 to 3."""
        inner = min(scaled(64 << stage, self.width), self.max_width)
        if self.block == "basic":
            return [(3, inner), (3, inner)]
        return [(1, inner), (3, inner), (1, 4 * inner)]

    def layers(self, classes: int, shape: Shape) -> Iterator[Layer]:
        channels, side = scaled(64, self.width), shape.halved()
        yield Layer("conv1", 1, 3, channels, 7, side, True)
        side = side.halved()
        for stage, depth in enumerate(self.depths):
            for block in range(depth):
                name, entry = f"layer{stage + 1}.{block}", channels
                out_side = side.halved() if stage and not block else side
                for number, (kernel, outputs) in enumerate(self.block_shape(stage), 1):
                    side = out_side if kernel == 3 else side
                    yield Layer(
                        f"{name}.conv{number}", stage + 2, channels, outputs, kernel, side, True
                    )
                    channels = outputs
                if not block and (stage or entry != channels):
                    yield Layer(f"{name}.downsample", stage + 2, entry, channels, 1, side, True)
        yield Layer("fc", 6, channels, classes, 1, POINT, False)


def _decode(genome: Genome, pretrained: bool) -> ResNetSpec:
    depths = tuple(genome[name] for name in _MAX_DEPTHS)
    widths = genome["resnet_width"], genome.get("max_width", FULL_WIDTH)
    return ResNetSpec("resnet", genome["block"], depths, *widths)


def _encode(spec: ResNetSpec) -> Genome:
    depths = dict(zip(_MAX_DEPTHS, spec.depths, strict=True))
    return depths | {"block": spec.block, "resnet_width": spec.width, "max_width": spec.max_width}


def _start(block: Any, depths: tuple[int, ...], frozen_stages: int, rate: float) -> Genome:
    shape = _encode(ResNetSpec(block=block, depths=depths))
    return starting_genome(shape, frozen_stages=frozen_stages, learning_rate=rate)


# timm's ResNet weights are large in norm, so they take high learning rates.
_STARTING_GENOMES = [
    _start("bottleneck", (3, 12, 47, 3), 0, 5e-4),
    _start("bottleneck", (3, 4, 6, 3), 0, 1e-3),
    _start("bottleneck", (3, 4, 6, 3), 2, 2e-3),
    _start("basic", (2, 2, 2, 2), 0, 3e-3),
    _start("bottleneck", (3, 4, 2, 1), 3, 3e-3),
    _start("bottleneck", (3, 4, 1, 1), 3, 3e-3),
    _start("basic", (2, 2, 2, 1), 2, 5e-3),
    _start("basic", (2, 2, 1, 1), 2, 5e-3),
    _start("basic", (1, 1, 1, 1), 2, 5e-3),
]

RESNET = Family(
    name="resnet",
    title="ResNet",
    spec=ResNetSpec,
    builder="landrace.models.resnet",
    genes={
        "block": Choice("basic", "bottleneck"),
        **{name: Int(1, most, log=True) for name, most in _MAX_DEPTHS.items()},
        "resnet_width": Choice(*WIDTHS, ordered=True),
        "max_width": Choice(64, 128, 192, 256, 384, FULL_WIDTH, ordered=True),
    },
    decode=_decode,
    encode=_encode,
    starting_genomes=lambda name: _STARTING_GENOMES,
    starts=4,
    prefix_genes=("block", "depth1", "depth2", "resnet_width", "max_width"),
    shared_genomes=[
        _start("bottleneck", (3, 4, 2, 1), 3, 5e-3),
        _start("basic", (2, 2, 2, 1), 3, 8e-3),
    ],
    whole_genome=_start("basic", (2, 2, 2, 1), 0, 5e-3),
    gene_bounds={"resnet_width": (0.05, 1)},
    # The late stages go first, since narrowing the early ones ruins their pretrained weights.
    narrowing_genes=("max_width", "resnet_width"),
    fixed_unless_limited={"resnet_width": 1.0, "max_width": FULL_WIDTH},
    weights_genes=("block",),
)
