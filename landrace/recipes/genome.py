"""The genes of an image search, and the recipe that a genome stands for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from landrace.recipes.families import SEARCHED_FAMILIES, family_named
from landrace.recipes.family import Family
from landrace.recipes.genes import Choice, Float, Gene, Genome, Int, values_of
from landrace.recipes.recipe import Recipe
from landrace.util.errors import InputError, suggest

IMAGE_SIZES = (64, 96, 128, 160, 192, 224, 256, 320, 384, 448, 512)


def _only_for(family: Family, gene: Gene) -> Gene:
    when = {"family": family.name, **gene.when}
    if isinstance(gene, Choice):
        return Choice(*gene.values, ordered=gene.ordered, when=when)
    return replace(gene, when=when)


def _optimizer_for(families: Iterable[str], gene: Gene) -> Gene:
    """The optimizer and the rates are genes of the families that have none of their own."""
    sharing = [name for name in families if not family_named(name).training]
    return Choice(*values_of(gene), when={"family": sharing})


_OWN_GENES = [name for family in SEARCHED_FAMILIES for name in family.genes]
assert len(set(_OWN_GENES)) == len(_OWN_GENES), "Two families have a gene of the same name."
_FAMILY_NAMES = [family.name for family in SEARCHED_FAMILIES]
GENES: dict[str, Gene] = {
    "family": Choice(*_FAMILY_NAMES),
    **{
        name: _only_for(family, gene)
        for family in SEARCHED_FAMILIES
        for name, gene in family.genes.items()
    },
    "frozen_stages": Int(
        0, 3, when={"family": [f.name for f in SEARCHED_FAMILIES if f.has_stages]}
    ),
    "image_size": Choice(*IMAGE_SIZES, ordered=True),
    "batch_size": Choice(8, 16, 32, 64, 128, 256, ordered=True),
    "optimizer": _optimizer_for(_FAMILY_NAMES, Choice("adamw", "adam", "sgd", "rmsprop")),
    "learning_rate": Float(5e-5, 2e-2, log=True, when={"optimizer": ("adamw", "adam", "rmsprop")}),
    "sgd_learning_rate": Float(1e-3, 0.3, log=True, when={"optimizer": "sgd"}),
    "weight_decay": Choice(0.0, 1e-5, 1e-4, 5e-4, 5e-3, 5e-2, ordered=True),
    "loss": Choice("cross_entropy", "focal"),
    "focal_exponent": Float(0.5, 4.0, when={"loss": "focal"}),
    "augmentation": Float(0.0, 1.0),
    "balance": Choice("none", "weights", "oversample"),
    "teacher_weight": Float(0.0, 20.0),
}
# What a search file may ask for, where that is more than the default range.
_BOUNDS: dict[str, tuple[float, float]] = {
    **{name: ends for family in SEARCHED_FAMILIES for name, ends in family.gene_bounds.items()},
    **dict.fromkeys(("learning_rate", "sgd_learning_rate"), (1e-9, 100)),
    "frozen_stages": (0, 4),
    "image_size": (32, 512),
    "batch_size": (2, 4096),
    "weight_decay": (0, 1),
    "focal_exponent": (0, 10),
}


# Any timm model may be named for these.
_OPEN_CHOICES = ("family", "backbone")


def _value(name: str, given: object) -> Any:
    gene = GENES[name]
    example = gene.value(0.5)
    if isinstance(gene, Choice) and isinstance(example, str):
        text = str(given).lower()
        if name not in _OPEN_CHOICES and text not in gene.values:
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
    return genes | {"optimizer": _optimizer_for(values_of(genes["family"]), genes["optimizer"])}


def for_families(genes: Mapping[str, Gene], families: Sequence[str]) -> dict[str, Gene]:
    """A space of only these families, without the others' genes."""
    absent = {gene for f in SEARCHED_FAMILIES if f.name not in families for gene in f.genes}
    return {name: g for name, g in genes.items() if name not in absent} | {
        "family": Choice(*families)
    }


# A plan adds these to the genomes of candidates that share their frozen stages.
_VIEW_SETTINGS = ("views", "crop")
_SETTINGS = [name for name in GENES if name in Recipe.__dataclass_fields__]


def decode(genome: Genome, base: Recipe) -> Recipe:
    """`base` supplies what is not a gene, such as the epochs and the seeds."""
    settings = {name: genome[name] for name in (*_SETTINGS, *_VIEW_SETTINGS) if name in genome}
    if "sgd_learning_rate" in genome:
        settings["learning_rate"] = genome["sgd_learning_rate"]
    family = family_named(genome["family"])
    settings |= family.training(genome) if family.training else {}
    network = family.decode(genome, base.pretrained)
    settings |= {} if network.takes_teacher else {"teacher_weight": 0.0}
    return replace(base, network=network, **settings)


def encode(recipe: Recipe) -> Genome:
    """The genome that `decode` turns into this recipe."""
    genome = {"family": recipe.network.competes_as} | recipe.family.encode(recipe.network)
    genome |= {name: getattr(recipe, name) for name in _SETTINGS}
    for other in (family for family in SEARCHED_FAMILIES if family is not recipe.family):
        genome = {name: value for name, value in genome.items() if name not in other.genes}
    if not recipe.family.has_stages:
        del genome["frozen_stages"]
    if recipe.family.training:
        del genome["optimizer"], genome["learning_rate"]
    elif recipe.optimizer == "sgd":
        genome["sgd_learning_rate"] = genome.pop("learning_rate")
    if recipe.views:
        genome |= {name: getattr(recipe, name) for name in _VIEW_SETTINGS}
    if recipe.loss != "focal":
        del genome["focal_exponent"]
    return genome
