"""What landrace needs to know of a kind of network. docs/architecture.md shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from landrace.recipes.genes import Gene, Genome
from landrace.recipes.layers import Layer, Shape


class NetworkSpec(ABC):
    """A network's shape. Each family has a frozen dataclass of this kind, with a `family` field."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}
    family: str

    @property
    @abstractmethod
    def label(self) -> str:
        """The shape in a few characters, for tables."""

    @property
    @abstractmethod
    def weights(self) -> str:
        """The timm model whose pretrained weights it starts from."""

    @property
    def is_probe(self) -> bool:
        """Whether only a linear head is fitted, so that training is one quick and exact step."""
        return False

    @property
    def intact_stages(self) -> int:
        """How many stages, from the input on, have the channels and inputs of their pretraining."""
        return 0

    @property
    def takes_teacher(self) -> bool:
        """Whether it trains a last feature map, and its network has `last_map`."""
        return False

    @property
    def in_use(self) -> "NetworkSpec":
        """The same for all specs that differ only in how they train."""
        return self

    @property
    def competes_as(self) -> str:
        """Its value of the `family` gene. A search has one champion for each such value."""
        return self.family

    def in_timm(self) -> tuple[str, dict[str, Any]] | None:
        """timm's architecture and its arguments, if that has this network and its tensor names."""
        return None

    def layers(self, classes: int, shape: Shape) -> Iterable[Layer] | None:
        """Its layers by arithmetic, or None to have them counted on the built network."""
        return None

    def from_scratch(self) -> Self:
        """The shape to train when there are no pretrained weights."""
        return self


@dataclass(frozen=True)
class Family:
    """A kind of network: its spec, its genes, where a search starts, and how to build it."""

    name: str
    title: str
    """Its name in a sentence."""
    spec: type[NetworkSpec]
    builder: str
    """The module whose `build_network(spec, classes, shape, weights)` gives a `Network`.

    It is named and not imported, because it needs torch and planning does not.
    """
    genes: Mapping[str, Gene]
    """Its own genes. They are active only in its own genomes."""
    decode: Callable[[Genome, bool], NetworkSpec]
    """The spec that a genome stands for, given whether it starts from pretrained weights."""
    encode: Callable[[Any], Genome]
    """The genes of a spec."""
    starting_genomes: Callable[[str], Sequence[Genome]]
    """Good genomes for a value of the `family` gene, from the largest to the smallest."""
    counter: str = "landrace.models.trace"
    """The module whose `count_layers` is asked when a spec's `layers` gives None."""
    training: Callable[[Genome], dict[str, Any]] | None = None
    """Recipe settings from its own genes, in place of the shared optimizer and rate genes."""
    screened: bool = False
    """Its networks are tried first as probes, and are fine-tuned from a fitted head."""
    starts: int = 1
    """How many of those a search begins with."""
    gene_bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """What a search file may ask for, where that is more than the default range."""
    prefix_genes: Sequence[str] = ()
    """The genes that shape the stages which its `shared_genomes` freeze."""
    shared_genomes: Sequence[Genome] = ()
    """Starts on stored outputs of frozen stages, the best first. A short search takes one."""
    whole_genome: Genome = field(default_factory=dict)
    """A small start that trains every layer, for a task that the frozen stages do not suit."""
    narrowing_genes: Sequence[str] = ()
    """The genes to lower, in this order, when a starting genome is too large."""
    minimal_genes: Sequence[str] = ()
    """The genes to set to their least values as well, when even the narrowest is too large."""
    fixed_unless_limited: Genome = field(default_factory=dict)
    """Genes that vary only under a size limit or a second objective, and their values otherwise."""
    weights_genes: Sequence[str] = ()
    """The genes that decide which pretrained weights it needs."""
    has_stages: bool = True
    """Whether `frozen_stages` applies."""
    any_image_size: bool = True
    """False if it may refuse images smaller than those that it starts with."""
    static_graph: bool = True
    """Every step runs the same operations, so that a CUDA graph can replay it."""
    slow_activations: bool = False
    """Its activations and pooling cost more for each value than ReLU does."""


def starting_genome(shape: Genome, **training: Any) -> Genome:
    """A shape, with the training settings that suit a short fine-tune."""
    usual = {"image_size": 224, "batch_size": 32, "optimizer": "adamw", "weight_decay": 0.05}
    usual |= {
        "loss": "cross_entropy",
        "augmentation": 0.3,
        "balance": "none",
        "teacher_weight": 0.0,
    }
    return shape | usual | training
