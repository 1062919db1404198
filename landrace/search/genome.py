"""The genes of an image search, and the recipe that a genome stands for."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from landrace.core.errors import InputError, suggest
from landrace.core.recipe import Recipe
from landrace.core.specs import (
    FULL_WIDTH,
    VGG16_CONVOLUTIONS,
    PddNetSpec,
    ResNetSpec,
    Spec,
    TimmSpec,
)
from landrace.search.space import Choice, Float, Gene, Genome, Int

FAMILIES = ("resnet", "pddnet")
IMAGE_SIZES = (64, 96, 128, 160, 192, 224, 256, 320, 384, 448, 512)
WIDTHS = (0.125, 0.25, 0.375, 0.5, 0.75, 1.0)
MAX_WIDTHS = (64, 128, 192, 256, 384, FULL_WIDTH)
MAX_DEPTHS = (6, 16, 48, 6)
DEPTHS = [f"depth{stage}" for stage in range(1, 5)]
CONVOLUTIONS = [f"convolutions{stage}" for stage in range(1, 6)]
_RESNET, _PDDNET = {"family": "resnet"}, {"family": "pddnet"}

GENES: dict[str, Gene] = {
    "family": Choice(*FAMILIES),
    "block": Choice("basic", "bottleneck", when=_RESNET),
    **{n: Int(1, most, log=True, when=_RESNET) for n, most in zip(DEPTHS, MAX_DEPTHS, strict=True)},
    "resnet_width": Choice(*WIDTHS, ordered=True, when=_RESNET),
    "max_width": Choice(*MAX_WIDTHS, ordered=True, when=_RESNET),
    **{n: Int(1, k, when=_PDDNET) for n, k in zip(CONVOLUTIONS, VGG16_CONVOLUTIONS, strict=True)},
    "width": Choice(*WIDTHS, ordered=True, when=_PDDNET),
    "dense_layers": Int(1, 8, when=_PDDNET),
    "growth": Choice(8, 16, 24, 32, 48, 64, ordered=True, when=_PDDNET),
    "frozen_stages": Int(0, 3, when={"family": FAMILIES}),
    "image_size": Choice(*IMAGE_SIZES, ordered=True),
    "batch_size": Choice(8, 16, 32, 64, 128, 256, ordered=True),
    "optimizer": Choice("adamw", "adam", "sgd", "rmsprop"),
    "learning_rate": Float(5e-5, 2e-2, log=True, when={"optimizer": ("adamw", "adam", "rmsprop")}),
    "sgd_learning_rate": Float(1e-3, 0.3, log=True, when={"optimizer": "sgd"}),
    "weight_decay": Choice(0.0, 1e-5, 1e-4, 5e-4, 5e-3, 5e-2, ordered=True),
    "loss": Choice("cross_entropy", "focal"),
    "focal_exponent": Float(0.5, 4.0, when={"loss": "focal"}),
    "augmentation": Float(0.0, 1.0),
    "balance": Choice("none", "weights", "oversample"),
}
# What a search file may ask for, where that is more than the default range.
_BOUNDS: dict[str, tuple[float, float]] = {
    **dict.fromkeys(CONVOLUTIONS, (1, 4)),
    **dict.fromkeys(("width", "resnet_width"), (0.05, 1)),
    **dict.fromkeys(("learning_rate", "sgd_learning_rate"), (1e-9, 100)),
    "dense_layers": (0, 32),
    "growth": (1, 256),
    "frozen_stages": (0, 4),
    "image_size": (32, 512),
    "batch_size": (2, 4096),
    "weight_decay": (0, 1),
    "focal_exponent": (0, 10),
}


def _value(name: str, given: object) -> Any:
    gene = GENES[name]
    example = gene.value(0.5)
    if isinstance(gene, Choice) and isinstance(example, str):
        text = str(given).lower()
        if name != "family" and text not in gene.values:
            raise InputError(f"{name} cannot be {given}. {suggest(text, gene.values)}")
        return text
    try:
        number = float(str(given))
    except ValueError:
        raise InputError(f"{name} needs a number, not {given}.") from None
    low, high = _BOUNDS.get(name) or (gene.value(0), gene.value(1))
    if not low <= number <= high or (isinstance(example, int) and not number.is_integer()):
        kind = "a whole number" if isinstance(example, int) else "a number"
        raise InputError(f"{name} must be {kind} from {low:g} to {high:g}, not {given}.")
    return type(example)(number)


def tidy_rule(name: str, rule: object) -> list[Any] | dict[str, Any]:
    """Check what a search file says of a gene: one value, a list, or `min` and `max`."""
    if name not in GENES:
        raise InputError(f"there is no gene {name}. {suggest(name, GENES)}")
    gene = GENES[name]
    if not isinstance(rule, Mapping):
        values = {_value(name, v) for v in (rule if isinstance(rule, list | tuple) else [rule])}
        if not values:
            raise InputError(f"{name} needs at least one value.")
        return sorted(values)
    if isinstance(gene.value(0), str) or not rule or rule.keys() - {"min", "max"}:
        raise InputError(f"{name} takes a value, a list, or for numbers `min` and `max`.")
    ends = {end: _value(name, value) for end, value in rule.items()}
    low = ends.get("min", min(gene.value(0), ends.get("max", gene.value(0))))
    high = ends.get("max", max(gene.value(1), low))
    if low > high:
        raise InputError(f"{name} has its min, {low}, above its max, {high}.")
    return {"min": low, "max": high}


def narrowed(rules: Mapping[str, Any]) -> dict[str, Gene]:
    """The default genes under tidy rules. A rule for `learning_rate` covers SGD's too."""
    genes = dict(GENES)
    shared = {"sgd_learning_rate": rules["learning_rate"]} if "learning_rate" in rules else {}
    for name, rule in (shared | dict(rules)).items():
        gene = GENES[name]
        if isinstance(rule, list):
            genes[name] = Choice(*rule, ordered=not isinstance(rule[0], str), when=gene.when)
        elif isinstance(gene, Choice):
            inside = [value for value in gene.values if rule["min"] <= value <= rule["max"]]
            genes[name] = Choice(*(inside or rule.values()), ordered=True, when=gene.when)
        else:
            genes[name] = replace(gene, low=rule["min"], high=rule["max"])
    return genes


def _network(genome: Genome, pretrained: bool) -> Spec:
    if genome["family"] == "resnet":
        depths = tuple(genome[name] for name in DEPTHS)
        widths = genome["resnet_width"], genome.get("max_width", FULL_WIDTH)
        return ResNetSpec("resnet", genome["block"], depths, *widths)
    if genome["family"] != "pddnet":
        return TimmSpec(genome["family"])
    convolutions = tuple(genome[name] for name in CONVOLUTIONS)
    # Only VGG-16's whole pretrained trunk keeps its activations in scale without batch norm.
    whole = pretrained and convolutions == VGG16_CONVOLUTIONS and genome["width"] == 1
    return PddNetSpec(
        convolutions=convolutions,
        width=genome["width"],
        dense_layers=genome["dense_layers"],
        growth=genome["growth"],
        batch_norm=not whole,
    )


_SETTINGS = [name for name in GENES if name in Recipe.__dataclass_fields__]


def decode(genome: Genome, base: Recipe) -> Recipe:
    """`base` supplies what is not a gene, such as the epochs and the seeds."""
    settings = {name: genome[name] for name in _SETTINGS if name in genome}
    if "sgd_learning_rate" in genome:
        settings["learning_rate"] = genome["sgd_learning_rate"]
    return replace(base, network=_network(genome, base.pretrained), **settings)


def encode(recipe: Recipe) -> Genome:
    spec = recipe.network
    genome = {"family": recipe.family} | {name: getattr(recipe, name) for name in _SETTINGS}
    if isinstance(spec, ResNetSpec):
        genome |= dict(zip(DEPTHS, spec.depths, strict=True))
        genome |= {"block": spec.block, "resnet_width": spec.width, "max_width": spec.max_width}
    elif isinstance(spec, PddNetSpec):
        genome |= dict(zip(CONVOLUTIONS, spec.convolutions, strict=True))
        genome |= {name: value for name, value in asdict(spec).items() if name in GENES}
    else:
        del genome["frozen_stages"]
    if recipe.optimizer == "sgd":
        genome["sgd_learning_rate"] = genome.pop("learning_rate")
    if recipe.loss != "focal":
        del genome["focal_exponent"]
    return genome
