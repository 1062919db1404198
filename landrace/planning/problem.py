"""What a search is asked for: its genes on this data, and the limits on a model."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from landrace.config import SearchSettings
from landrace.models.cost import cost_of
from landrace.models.speed import estimate_latency
from landrace.models.weights import check_timm_name
from landrace.planning import constants
from landrace.recipes.families import SEARCHED_FAMILIES, family_named, is_timm_name
from landrace.recipes.genes import Float, Gene, Genome, values_of
from landrace.recipes.genome import decode, narrowed
from landrace.recipes.portfolio import PORTFOLIO, usual_learning_rate
from landrace.recipes.presets import YARDSTICK
from landrace.recipes.recipe import Recipe
from landrace.runs.records import DataSummary
from landrace.util.errors import InputError


@dataclass
class Problem:
    """A search's settings together with its data."""

    settings: SearchSettings
    data: DataSummary
    latency_rates: list[float] = field(default_factory=list)

    @property
    def classes(self) -> int:
        return len(self.data.classes)

    @cached_property
    def genes(self) -> dict[str, Gene]:
        """The search file's genes, less the values that this data rules out."""
        settings, rules = self.settings, dict(self.settings.genes)
        asked = narrowed(rules)
        for name in filter(is_timm_name, values_of(asked["family"])):
            check_timm_name(name)
        families = values_of(asked["family"])
        if not settings.pretrained:
            families = [name for name in families if not family_named(name).screened]
        if not families:
            raise InputError("The backbone family needs pretrained weights. Set pretrained=true.")
        rules["family"] = families
        for name in set(values_of(asked["backbone"])) - PORTFOLIO.keys():
            check_timm_name(name)
        rules["image_size"] = self._image_sizes(values_of(asked["image_size"]))
        rules["batch_size"] = self._batch_sizes(values_of(asked["batch_size"]))
        # Short trainings gain nothing from a teacher, so by default only the long ones have it.
        rules.setdefault("teacher_weight", [0.0])
        per_class = [counts.train for counts in self.data.classes.values()]
        if max(per_class) < constants.BALANCED_RATIO * min(per_class):
            rules.setdefault("balance", ["none"])
        for family in () if settings.limits_size else SEARCHED_FAMILIES:
            rules = {name: [value] for name, value in family.fixed_unless_limited.items()} | rules
        if not settings.pretrained:
            if asked["frozen_stages"].nearest(0):
                raise InputError("frozen_stages must be 0 when pretrained is false.")
            rules["frozen_stages"] = [0]
        return self._with_low_rates(narrowed(rules))

    def _with_low_rates(self, genes: dict[str, Gene]) -> dict[str, Gene]:
        """A transformer that is named needs lower rates than the usual range has."""
        rate, named = genes["learning_rate"], filter(is_timm_name, values_of(genes["family"]))
        if isinstance(rate, Float) and "learning_rate" not in self.settings.genes:
            low = min([rate.low, *(usual_learning_rate(name) / 2 for name in named)])
            genes["learning_rate"] = replace(rate, low=low)
        return genes

    @cached_property
    def aspect_ratio(self) -> float:
        """The images' own, unless they are nearly square or the settings give another."""
        ratio = min(max(self.data.aspect_ratio, 1 / 4), 4)
        nearly_square = max(ratio, 1 / ratio) < constants.SQUARE_ENOUGH
        return self.settings.aspect_ratio or (1.0 if nearly_square else ratio)

    @property
    def teacher_weight(self) -> float:
        """For the leaders' long trainings, unless the user has made it a gene."""
        ours = self.settings.pretrained and "teacher_weight" not in self.settings.genes
        return constants.TEACHER_WEIGHT * ours

    @property
    def families(self) -> list[str]:
        return values_of(self.genes["family"])

    def _image_sizes(self, asked: list[int]) -> list[int]:
        """Images are never enlarged."""
        ratio = max(self.aspect_ratio, 1 / self.aspect_ratio)
        source = round(self.data.source_side * (1 if self.settings.aspect_ratio else ratio**0.5))
        sizes = [size for size in asked if size <= max(source, 32)]
        if not sizes and "image_size" in self.settings.genes:
            raise InputError(
                f"image_size is {min(asked)}, but the images are only {source} px in size. "
                f"Set it to {source} or less."
            )
        return sizes or [max(source, 32)]

    def _batch_sizes(self, asked: list[int]) -> list[int]:
        train, given = self.data.totals.train, "batch_size" in self.settings.genes
        if given and min(asked) > train:
            raise InputError(
                f"batch_size is {min(asked)}, but the training split has only {train} images. "
                f"Set it to {train} or less."
            )
        most = train if given else train // constants.MIN_STEPS
        return [size for size in asked if size <= most] or [min(train, 4)]

    @property
    def starting_batch_size(self) -> int:
        least, most = constants.STARTING_BATCH_SIZES
        return min(max(self.data.totals.train // constants.STARTING_STEPS, least), most)

    def with_settings(self, recipe: Recipe) -> Recipe:
        """A recipe under this search's seeds, precision and reading of the data."""
        names = ("pretrained", "seed", "split_seed", "precision", "data")
        return replace(recipe, **{name: getattr(self.settings, name) for name in names})

    @cached_property
    def _base(self) -> Recipe:
        return self.with_settings(
            replace(YARDSTICK, searched_on=self.data.pictures, aspect_ratio=self.aspect_ratio)
        )

    def recipe(self, genome: Genome, epochs: int = 1) -> Recipe:
        recipe = decode(genome, self._base)
        return replace(recipe, epochs=1 if recipe.network.is_probe else epochs)

    def size(self, recipe: Recipe, measure: str) -> float:
        """Latency is an estimate here. It is measured before a candidate is trained."""
        if measure == "latency":
            return estimate_latency(self.latency_rates, recipe, self.classes)
        return float(getattr(cost_of(recipe, self.classes), measure))

    @property
    def limits(self) -> dict[str, float]:
        """The most `parameters`, `macs` and `latency`, for those that the user limited."""
        limits = {m: getattr(self.settings, f"max_{m}") for m in ("parameters", "macs", "latency")}
        return {measure: most for measure, most in limits.items() if most}

    def within_limits(self, recipe: Recipe) -> bool:
        doubts = {"latency": constants.BACKBONE_LATENCY_DOUBT} if recipe.family.screened else {}
        return all(
            self.size(recipe, measure) <= most * doubts.get(measure, 1)
            for measure, most in self.limits.items()
        )
