"""What a search is asked for: its genes on this data, and the limits on a model."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from landrace.config import SearchSettings
from landrace.core.errors import InputError
from landrace.core.recipe import Recipe
from landrace.core.specs import FULL_WIDTH, ResNetSpec
from landrace.models.cost import cost_of
from landrace.models.weights import check_timm_name
from landrace.search.genome import FAMILIES, decode, narrowed
from landrace.search.space import Choice, Gene, Genome

# Below this ratio of the largest class to the smallest, balancing would change nothing.
_BALANCED = 1.1
_MIN_STEPS = 4


def values_of(gene: Gene) -> list[Any]:
    assert isinstance(gene, Choice)
    return list(gene.values)


@dataclass
class Problem:
    settings: SearchSettings
    data: dict[str, Any]
    """The dataset's summary."""
    latency_rates: list[float] = field(default_factory=list)

    @property
    def classes(self) -> int:
        return len(self.data["classes"])

    @cached_property
    def counts(self) -> list[int]:
        """The images in the training, validation and test splits."""
        return [sum(column) for column in zip(*self.data["classes"].values(), strict=True)]

    @property
    def limited(self) -> bool:
        s = self.settings
        return any((s.max_parameters, s.max_macs, s.max_latency, s.minimize))

    @cached_property
    def genes(self) -> dict[str, Gene]:
        """The search file's genes, less the values that this data rules out."""
        settings, rules, source = self.settings, dict(self.settings.genes), self.data["source_side"]
        asked = narrowed(rules)
        for family in set(values_of(asked["family"])) - set(FAMILIES):
            check_timm_name(family)

        sizes = [size for size in values_of(asked["image_size"]) if size <= max(source, 32)]
        if not sizes and "image_size" in rules:
            raise InputError(
                f"image_size is {min(values_of(asked['image_size']))}, but the images are only "
                f"{source} px on their shorter side. Set it to {source} or less."
            )
        rules["image_size"] = sizes or [max(source, 32)]

        train, batches = self.counts[0], values_of(asked["batch_size"])
        most = train if "batch_size" in rules else train // _MIN_STEPS
        if "batch_size" in rules and min(batches) > train:
            raise InputError(
                f"batch_size is {min(batches)}, but the training split has only {train} images. "
                f"Set it to {train} or less."
            )
        rules["batch_size"] = [size for size in batches if size <= most] or [min(train, 4)]

        per_class = [counts[0] for counts in self.data["classes"].values()]
        if max(per_class) < _BALANCED * min(per_class):
            rules.setdefault("balance", ["none"])
        if not self.limited:
            rules.setdefault("resnet_width", [1.0])
            rules.setdefault("max_width", [FULL_WIDTH])
        if not settings.pretrained:
            if asked["frozen_stages"].nearest(0):
                raise InputError("frozen_stages must be 0 when pretrained is false.")
            rules["frozen_stages"] = [0]
        return narrowed(rules)

    @cached_property
    def _base(self) -> Recipe:
        s = self.settings
        return Recipe(
            ResNetSpec(),
            pretrained=s.pretrained,
            seed=s.seed,
            split_seed=s.split_seed,
            precision=s.precision,
            data=s.data,
            searched_on=self.data["pictures"],
        )

    def recipe(self, genome: Genome, epochs: int = 1) -> Recipe:
        return replace(decode(genome, self._base), epochs=epochs)

    def size(self, recipe: Recipe, measure: str) -> float:
        """Latency is an estimate here. It is measured before a candidate is trained."""
        if measure == "latency":
            from landrace.report.onnx import estimate_latency

            return estimate_latency(self.latency_rates, recipe, self.classes)
        return float(getattr(cost_of(recipe, self.classes), measure))

    def broken_limit(self, recipe: Recipe) -> str | None:
        for measure in ("parameters", "macs", "latency"):
            limit = getattr(self.settings, f"max_{measure}")
            if limit and self.size(recipe, measure) > limit:
                return f"--max-{measure}"
        return None
