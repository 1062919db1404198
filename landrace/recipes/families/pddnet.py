"""PDD-Net: a VGG trunk, a dense block and pyramid pooling (Alghamdi and Turki, 2023)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil
from typing import Literal, Self

from landrace.recipes.family import Family, NetworkSpec, starting_genome
from landrace.recipes.genes import Choice, Genome, Int
from landrace.recipes.layers import MAX_DEPTH, POINT, WIDTHS, Layer, Shape, check_shape, scaled
from landrace.util.errors import InputError

VGG16_CONVOLUTIONS = (2, 2, 3, 3, 3)
_CONVOLUTIONS = [f"convolutions{stage}" for stage in range(1, 6)]


def pyramid_windows(side: int) -> tuple[int, ...]:
    """The pooling windows: a half, a third and a quarter of the feature map."""
    return tuple(ceil(side / parts) for parts in (2, 3, 4))


def pool_count(image_size: int) -> int:
    """The most poolings, up to VGG's five, that leave the pyramid three distinct windows."""
    return max(n for n in range(6) if len(set(pyramid_windows(image_size >> n))) == 3)


@dataclass(frozen=True)
class PddNetSpec(NetworkSpec):
    """The defaults are the paper's network."""

    family: Literal["pddnet"] = "pddnet"
    convolutions: tuple[int, ...] = VGG16_CONVOLUTIONS
    width: float = 1.0
    dense_layers: int = 5
    growth: int = 32
    pyramid: bool = True
    activation: Literal["fts", "relu"] = "fts"
    batch_norm: bool = False
    plain_stages: int = 0
    """The first stages, which stay without batch norm as VGG-16's are."""

    def __post_init__(self) -> None:
        check_shape("convolutions", self.convolutions, 5, self.width)
        if not (0 <= self.dense_layers <= MAX_DEPTH and 1 <= self.growth <= 1024):
            raise InputError(f"dense_layers must be 0 to {MAX_DEPTH}, and growth 1 to 1024")
        if not 0 <= self.plain_stages <= 5:
            raise InputError(f"plain_stages must be from 0 to 5, not {self.plain_stages}")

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

    def has_batch_norm(self, stage: int) -> bool:
        """For a stage from 0 to 4, or 5 for the dense block and the pyramid."""
        return self.batch_norm and stage >= self.plain_stages

    @property
    def takes_teacher(self) -> bool:
        return True

    @property
    def intact_stages(self) -> int:
        for stage, source in enumerate(VGG16_CONVOLUTIONS):
            if self.width < 1 or self.has_batch_norm(stage) or self.convolutions[stage] != source:
                return stage
        return 5

    def from_scratch(self) -> Self:
        return replace(self, batch_norm=True, plain_stages=0)

    def layers(self, classes: int, shape: Shape) -> Iterator[Layer]:
        channels, side = 3, shape
        for stage, outputs in enumerate(self.stage_channels):
            norm = self.has_batch_norm(stage)
            for number in range(self.convolutions[stage]):
                yield Layer(f"trunk.{stage}.{number}", stage + 1, channels, outputs, 3, side, norm)
                channels = outputs
            side = side.halved(up=False) if stage < pool_count(min(shape)) else side
        trunk, norm = channels, self.batch_norm
        for number in range(self.dense_layers):
            yield Layer(f"dense.{number}", 6, channels, self.growth, 3, side, norm)
            channels += self.growth
        if self.pyramid:
            yield Layer("pyramid", 6, 3 * channels, trunk, 1, side, norm)
            channels += trunk
        yield Layer("fc", 6, channels, classes, 1, POINT, False)


def _decode(genome: Genome, pretrained: bool) -> PddNetSpec:
    convolutions = tuple(genome[name] for name in _CONVOLUTIONS)
    # Only VGG-16's whole pretrained trunk keeps its activations in scale without batch norm.
    is_vgg16 = pretrained and convolutions == VGG16_CONVOLUTIONS and genome["width"] == 1
    plain_stages = genome["frozen_stages"] if genome.get("views") else 0
    return PddNetSpec(
        convolutions=convolutions,
        width=genome["width"],
        dense_layers=genome["dense_layers"],
        growth=genome["growth"],
        batch_norm=bool(plain_stages) or not is_vgg16,
        plain_stages=plain_stages,
    )


def _encode(spec: PddNetSpec) -> Genome:
    trunk: Genome = dict(zip(_CONVOLUTIONS, spec.convolutions, strict=True))
    return trunk | {"width": spec.width, "dense_layers": spec.dense_layers, "growth": spec.growth}


def _start(convolutions: tuple[int, ...], width: float, frozen_stages: int, rate: float) -> Genome:
    shape = _encode(PddNetSpec(convolutions=convolutions, width=width, dense_layers=2, growth=16))
    return starting_genome(shape, frozen_stages=frozen_stages, learning_rate=rate)


_STARTING_GENOMES = [
    _start((2, 2, 3, 3, 3), 1.0, 0, 1e-4),
    _start((2, 2, 3, 3, 1), 1.0, 2, 3e-4),
    _start((1, 2, 2, 1, 1), 0.5, 2, 1e-3),
    _start((1, 2, 2, 1, 1), 0.25, 0, 2e-3),
    _start((1, 1, 2, 1, 1), 0.25, 1, 2e-3),
    _start((1, 1, 1, 1, 1), 0.125, 0, 4e-3),
]

PDDNET = Family(
    name="pddnet",
    title="PDD-Net",
    spec=PddNetSpec,
    builder="landrace.models.pddnet",
    genes={
        **{n: Int(1, most) for n, most in zip(_CONVOLUTIONS, VGG16_CONVOLUTIONS, strict=True)},
        "width": Choice(*WIDTHS, ordered=True),
        "dense_layers": Int(1, 8),
        "growth": Choice(8, 16, 24, 32, 48, 64, ordered=True),
    },
    decode=_decode,
    encode=_encode,
    starting_genomes=lambda name: _STARTING_GENOMES,
    starts=3,
    prefix_genes=(*_CONVOLUTIONS[:3], "width"),
    shared_genomes=[_start((2, 2, 3, 1, 1), 1.0, 3, 1.5e-3) | {"growth": 32}],
    whole_genome=_start((1, 2, 2, 1, 1), 0.5, 0, 1.5e-3),
    gene_bounds={
        **dict.fromkeys(_CONVOLUTIONS, (1, 4)),
        "width": (0.05, 1),
        "dense_layers": (0, 32),
        "growth": (1, 256),
    },
    narrowing_genes=("width",),
    minimal_genes=("dense_layers", "growth"),
    slow_activations=True,
)
