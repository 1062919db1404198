"""A recipe: everything needed to build one network and train it."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Literal

import yaml

from landrace.recipes.families import FAMILIES
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.families.ensemble import EnsembleSpec
from landrace.recipes.families.timm_model import check_model_name
from landrace.recipes.family import Family, NetworkSpec
from landrace.recipes.layers import Shape, image_shape
from landrace.recipes.portfolio import DINOV2_SMALL, backbone_named
from landrace.util.errors import InputError, some

RECIPE_FORMAT = 2

FORMAT_1_DATA = {"group_by_time": False, "group_repeats": False, "colour_profiles": False}
"""With these, a recipe or run of format 1 keeps its split and its pixels."""

SHARED_BY_MEMBERS = ("image_size", "aspect_ratio", "split_seed", "threads", "data", "searched_on")
"""An ensemble's file gives these once, for all of its members."""

_SHOWN_IF_SET = "micro_batches aspect_ratio layer_decay label_smoothing views crop members".split()

Optimizer = Literal["sgd", "adam", "adamw", "rmsprop"]
Loss = Literal["cross_entropy", "focal"]
Balance = Literal["none", "weights", "oversample"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]


def check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} is {value}, but must be from {low:g} to {high:g}")


@dataclass(frozen=True)
class DataOptions:
    """How DATA is read and split. A recipe keeps them so that it retrains on the same split."""

    __pydantic_config__: ClassVar = {"extra": "forbid"}

    image_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    group_pattern: str | None = None
    group_by_subfolder: bool = False
    validation_fraction: float = 0.15
    test_fraction: float = 0.15
    max_skipped_fraction: float = 0.05
    labels_from: str | None = None
    label_pattern: str | None = None
    image_folder: str | None = None
    fold: int | None = None
    group_by_time: bool = True
    group_repeats: bool = True
    colour_profiles: bool = True
    ordered: bool | tuple[str, ...] = False
    """Whether the classes are grades: true for numbers, or else their names from the lowest."""

    def __post_init__(self) -> None:
        check_range("validation_fraction", self.validation_fraction, 0.01, 0.45)
        check_range("test_fraction", self.test_fraction, 0.01, 0.45)
        check_range("max_skipped_fraction", self.max_skipped_fraction, 0, 1)
        for name in ("group_pattern", "label_pattern"):
            try:
                re.compile(getattr(self, name) or "")
            except re.error as error:
                raise InputError(f"{name} is not a regular expression: {error}") from None

    def grades(self, classes: Sequence[str]) -> list[float] | None:
        """Each class's place on the scale, if the classes are ordered."""
        if isinstance(order := self.ordered, tuple):
            if (unlisted := sorted({*classes} - {*order})) or len({*order}) < len(order):
                raise InputError(
                    f"ordered must name each class once, also {some(unlisted or order)}."
                )
            return [float(order.index(name)) for name in classes]
        if order and not all(re.fullmatch(r"-?\d{1,9}(\.\d+)?", name) for name in classes):
            raise InputError(
                "The classes are not numbers, so give their order, from the lowest: "
                f"--set 'ordered=[{', '.join(classes[:12])}]'"
            )
        return list(map(float, classes)) if order else None

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults."""
        defaults = asdict(DataOptions())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}


@dataclass(frozen=True)
class Recipe:
    """A network and how to train it. docs/models.md explains each field."""

    __pydantic_config__: ClassVar = {"extra": "forbid", "arbitrary_types_allowed": True}

    network: NetworkSpec
    pretrained: bool = True
    frozen_stages: int = 0
    image_size: int = 224
    epochs: int = 30
    batch_size: int = 32
    optimizer: Optimizer = "adamw"
    learning_rate: float = 0.001
    weight_decay: float = 0.0
    loss: Loss = "cross_entropy"
    focal_exponent: float = 2.0
    augmentation: float = 0.5
    balance: Balance = "none"
    seed: int = 0
    split_seed: int = 0
    precision: Precision = "auto"
    threads: int | None = None
    micro_batches: int = 1
    """Parts that a batch is split into. Batch norm sees one part at a time."""
    data: DataOptions = field(default_factory=DataOptions)
    searched_on: str | None = None
    """Names the images on which a search chose this recipe."""
    aspect_ratio: float = 1.0
    layer_decay: float = 1.0
    label_smoothing: float = 0.0
    max_gradient_norm: float | None = None
    max_images: int | None = None
    starts_from: str | None = None
    """Names the network of an earlier model, whose weights take the place of ImageNet's."""
    views: int = 0
    """How many flips of each image go once through the frozen stages, in place of augmentation."""
    crop: float = 1.0
    """The share of each side of a view's feature map that a step trains on."""
    teacher_weight: float = 0.0
    teacher: str = DINOV2_SMALL
    """A pretrained transformer, whose patches the last feature map learns to predict."""
    members: tuple["Recipe", ...] = ()
    """Of an ensemble, which has no training of its own."""

    def __post_init__(self) -> None:
        check_range("frozen_stages", self.frozen_stages, 0, 4)
        check_range("image_size", self.image_size, 32, 1024)
        check_range("epochs", self.epochs, 1, 100_000)
        check_range("batch_size", self.batch_size, 2, 65_536)
        check_range("learning_rate", self.learning_rate, 1e-9, 100)
        check_range("weight_decay", self.weight_decay, 0, 1)
        check_range("focal_exponent", self.focal_exponent, 0, 10)
        check_range("augmentation", self.augmentation, 0, 1)
        check_range("threads", 1 if self.threads is None else self.threads, 1, 4096)
        check_range("micro_batches", self.micro_batches, 1, 65_536)
        check_range("aspect_ratio", self.aspect_ratio, 0.125, 8)
        check_range("layer_decay", self.layer_decay, 0.1, 1)
        check_range("label_smoothing", self.label_smoothing, 0, 0.5)
        if self.max_gradient_norm is not None:
            check_range("max_gradient_norm", self.max_gradient_norm, 1e-6, 1e6)
        if self.max_images is not None:
            check_range("max_images", self.max_images, 16, 1e9)
        self._check_members()
        self._check_views()
        self._check_teacher()
        if self.frozen_stages and not (self.pretrained and self.family.has_stages):
            staged = " or ".join(name for name, family in FAMILIES.items() if family.has_stages)
            raise InputError(f"frozen_stages must be 0 unless it is a pretrained {staged}")

    def _check_views(self) -> None:
        check_range("views", self.views, 0, 4)
        check_range("crop", self.crop, 0.2, 1)
        if self.crop < 1 and not self.views:
            raise InputError("crop must be 1 unless there are views")
        if self.views and self.augmentation:
            raise InputError(
                "views take the place of augmentation. Set it to 0, or set views=0 and crop=1"
            )
        if self.views and not 0 < self.frozen_stages <= self.network.intact_stages:
            raise InputError(
                "views need frozen_stages above 0, and those stages as they were pretrained, "
                f"which holds for {self.network.intact_stages} of this network's"
            )

    def _check_teacher(self) -> None:
        check_range("teacher_weight", self.teacher_weight, 0, 1000)
        check_model_name(self.teacher)
        if backbone_named(self.teacher).kind != "transformer":
            raise InputError(f"teacher must be a DINOv2 model, such as {DINOV2_SMALL}")
        if self.teacher_weight and not self.network.takes_teacher:
            raise InputError(
                "teacher_weight must be 0 unless it is a ResNet, a PDD-Net, "
                "or a fine-tune of a convolutional backbone"
            )

    def _check_members(self) -> None:
        if len(self.members) != getattr(self.network, "size", 0):
            raise InputError("members must list as many recipes as an ensemble's size")
        shared = ("image_shape", "data", "split_seed")
        for member in self.members:
            if member.members or any(getattr(member, n) != getattr(self, n) for n in shared):
                raise InputError(
                    "an ensemble's members must be single networks with its own image size, "
                    "aspect ratio, data settings and split_seed"
                )

    @classmethod
    def ensemble_of(cls, members: Sequence["Recipe"]) -> "Recipe":
        """The mean of some networks' calibrated logits."""
        shared = {name: getattr(members[0], name) for name in SHARED_BY_MEMBERS}
        return cls(EnsembleSpec(size=len(members)), epochs=1, members=tuple(members), **shared)

    @property
    def image_shape(self) -> Shape:
        return image_shape(self.image_size, self.aspect_ratio)

    @property
    def unfrozen(self) -> "Recipe":
        """The same network with every stage training, on whole images."""
        return replace(self, frozen_stages=0, views=0, crop=1.0)

    @property
    def networks(self) -> tuple["Recipe", ...]:
        """An ensemble's members, or else the recipe itself."""
        return self.members or (self,)

    @property
    def teacher_recipe(self) -> "Recipe":
        """Its teacher, whole and frozen, on images of the same shape."""
        blocks = backbone_named(self.teacher).blocks
        spec = BackboneSpec(self.teacher, blocks, 0, (blocks,))
        return Recipe(spec, image_size=self.image_size, aspect_ratio=self.aspect_ratio)

    @property
    def teachers(self) -> set[str]:
        return {network.teacher for network in self.networks if network.teacher_weight}

    @property
    def is_continued(self) -> bool:
        return any(network.starts_from for network in self.networks)

    @property
    def family(self) -> Family:
        return FAMILIES[self.network.family]

    def to_dict(self) -> dict[str, Any]:
        """The recipe as plain values, without the settings that have no effect."""
        plain: dict[str, Any] = asdict(self) | {"data": self.data.changed() or None}
        plain["network"] = {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in plain["network"].items()
        }
        if self.members:
            own = {name: plain[name] for name in ("network", "epochs", *SHARED_BY_MEMBERS)}
            members = (member.to_dict().items() for member in self.members)
            unshared = [{k: v for k, v in each if k not in SHARED_BY_MEMBERS} for each in members]
            plain = own | {"members": unshared}
        for name in _SHOWN_IF_SET:
            if getattr(self, name) == getattr(Recipe, name):
                plain.pop(name, None)
        if not self.teacher_weight:
            plain = {name: value for name, value in plain.items() if "teacher" not in name}
        if self.loss != "focal":
            plain.pop("focal_exponent", None)
        return {name: value for name, value in plain.items() if value is not None}

    def to_yaml(self) -> str:
        plain = {"format": RECIPE_FORMAT} | self.to_dict()
        return yaml.safe_dump(plain, sort_keys=False, default_flow_style=None, allow_unicode=True)


def batch_shape(batch_size: int, images: int) -> tuple[int, int]:
    """The steps of an epoch, and the images in each. Every batch is full, so none is single."""
    size = min(batch_size, images)
    return round(images / size), size
