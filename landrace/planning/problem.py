"""What a search is asked for: its genes on this data, and the limits on a model."""

from dataclasses import dataclass, field, replace
from functools import cached_property

from landrace.config import SearchSettings
from landrace.models.cost import cost_of
from landrace.models.speed import estimate_latency
from landrace.models.weights import check_timm_name
from landrace.planning import constants
from landrace.recipes.families import SEARCHED_FAMILIES, is_timm_name
from landrace.recipes.genes import Gene, Genome, values_of
from landrace.recipes.genome import decode, narrowed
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
        rules["image_size"] = self._image_sizes(values_of(asked["image_size"]))
        rules["batch_size"] = self._batch_sizes(values_of(asked["batch_size"]))
        per_class = [counts.train for counts in self.data.classes.values()]
        if max(per_class) < constants.BALANCED_RATIO * min(per_class):
            rules.setdefault("balance", ["none"])
        for family in () if settings.limits_size else SEARCHED_FAMILIES:
            rules = {name: [value] for name, value in family.fixed_unless_limited.items()} | rules
        if not settings.pretrained:
            if asked["frozen_stages"].nearest(0):
                raise InputError("frozen_stages must be 0 when pretrained is false.")
            rules["frozen_stages"] = [0]
        return narrowed(rules)

    @property
    def families(self) -> list[str]:
        return values_of(self.genes["family"])

    def _image_sizes(self, asked: list[int]) -> list[int]:
        """Images are never enlarged."""
        source = self.data.source_side
        sizes = [size for size in asked if size <= max(source, 32)]
        if not sizes and "image_size" in self.settings.genes:
            raise InputError(
                f"image_size is {min(asked)}, but the images are only {source} px on their "
                f"shorter side. Set it to {source} or less."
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

    def with_settings(self, recipe: Recipe) -> Recipe:
        """A recipe under this search's seeds, precision and reading of the data."""
        names = ("pretrained", "seed", "split_seed", "precision", "data")
        return replace(recipe, **{name: getattr(self.settings, name) for name in names})

    @cached_property
    def _base(self) -> Recipe:
        return self.with_settings(replace(YARDSTICK, searched_on=self.data.pictures))

    def recipe(self, genome: Genome, epochs: int = 1) -> Recipe:
        return replace(decode(genome, self._base), epochs=epochs)

    def size(self, recipe: Recipe, measure: str) -> float:
        """Latency is an estimate here. It is measured before a candidate is trained."""
        if measure == "latency":
            return estimate_latency(self.latency_rates, recipe, self.classes)
        return float(getattr(cost_of(recipe, self.classes), measure))

    def within_limits(self, recipe: Recipe) -> bool:
        limits = {m: getattr(self.settings, f"max_{m}") for m in ("parameters", "macs", "latency")}
        return all(self.size(recipe, m) <= limit for m, limit in limits.items() if limit)
