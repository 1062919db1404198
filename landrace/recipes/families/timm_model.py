"""Any timm model, whole. In a search, each one that is named has a champion of its own."""

from dataclasses import dataclass
from typing import Any, Literal

from landrace.recipes.family import Family, NetworkSpec, starting_genome
from landrace.recipes.genes import Genome
from landrace.recipes.portfolio import usual_learning_rate
from landrace.util.errors import InputError

BASELINES = {
    "resnet18": ("resnet18.a1_in1k", 1e-3),
    "resnet50": ("resnet50.a1_in1k", 1e-3),
    "resnet101": ("resnet101.a1_in1k", 1e-3),
    "resnet152": ("resnet152.a1_in1k", 1e-3),
    "vgg16": ("vgg16.tv_in1k", 1e-4),
    "vgg19": ("vgg19.tv_in1k", 1e-4),
    "densenet121": ("densenet121.tv_in1k", 3e-4),
    "densenet201": ("densenet201.tv_in1k", 3e-4),
    "inception_v3": ("inception_v3.tv_in1k", 3e-4),
    "mobilenet": ("mobilenetv2_100.ra_in1k", 1e-3),
}
"""The papers' baselines: each one's timm model, and an AdamW rate that suits its weights."""


def check_model_name(name: str) -> None:
    # timm reads a prefix such as hf-hub: or local-dir: as a place to load from.
    if not name.replace(".", "").replace("_", "").replace("-", "").isalnum():
        raise InputError(f"{name!r} is not the name of a timm model")


@dataclass(frozen=True)
class TimmSpec(NetworkSpec):
    """A timm model by its name."""

    name: str
    family: Literal["timm"] = "timm"

    def __post_init__(self) -> None:
        check_model_name(self.name)

    def in_timm(self) -> tuple[str, dict[str, Any]] | None:
        return self.name, {}

    @property
    def weights(self) -> str:
        return self.name

    @property
    def label(self) -> str:
        return self.name

    @property
    def competes_as(self) -> str:
        return self.name


def _starting_genomes(name: str) -> list[Genome]:
    rates = {model.split(".")[0]: rate for model, rate in BASELINES.values()}
    return [
        starting_genome(
            {}, learning_rate=rates.get(name, usual_learning_rate(name)), augmentation=0.5
        )
    ]


TIMM = Family(
    name="timm",
    title="",
    spec=TimmSpec,
    builder="landrace.models.timm_model",
    genes={},
    decode=lambda genome, pretrained: TimmSpec(genome["family"]),
    encode=lambda spec: {},
    starting_genomes=_starting_genomes,
    has_stages=False,
    any_image_size=False,
    # A timm model may branch on its data.
    static_graph=False,
)
