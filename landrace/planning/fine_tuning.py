"""The best long training of a leader that fits in a given time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from landrace.planning import constants
from landrace.planning.problem import Problem
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.genes import Genome
from landrace.recipes.recipe import Recipe
from landrace.search.space import Space

_FLIPS_ONLY = 0.01
_EPOCHS_BEFORE_PIXELS = 20


class Option(NamedTuple):
    """A genome, and the range of epochs over which it is worth training."""

    genome: Genome
    fewest_epochs: int
    most_epochs: int


def _backbone_options(
    probe: Genome, spec: BackboneSpec, larger_sizes: list[int]
) -> Iterator[Option]:
    """More blocks on cached outputs; then most blocks, with flips; then all, with augmentation."""
    kept, backbone = spec.kept_blocks, spec.backbone
    frozen = min((d for d in backbone.cached_depths if d < kept), default=(kept + 1) // 2)
    for trained in range(1, kept - frozen + 1):
        yield Option(probe | {"trained_fraction": round(trained / kept, 3)}, 3, 6)
    # The early blocks get more to do, so the rate is lower and spread more evenly.
    deep = probe | {"rate_factor": 0.5, "layer_decay": round((1 + backbone.layer_decay) / 2, 3)}
    fewest = 4 if backbone.cached_depths else 2
    yield Option(deep | {"trained_fraction": 0.83, "augmentation": _FLIPS_ONLY}, fewest, 12)
    deep |= {"trained_fraction": 1.0, "augmentation": 0.3}
    yield Option(deep, 12, 30)
    yield from (
        Option(deep | {"image_size": size}, _EPOCHS_BEFORE_PIXELS, 30) for size in larger_sizes
    )


def fine_tuning_options(genome: Genome, recipe: Recipe, sizes: Sequence[int]) -> list[Option]:
    """Ways to spend more on a leader, from the cheapest to the best."""
    larger = [size for size in sizes if size > genome["image_size"]]
    if isinstance(spec := recipe.network, BackboneSpec) and spec.is_probe:
        return list(_backbone_options(genome, spec, larger))
    epochs, most = recipe.epochs, min(4 * recipe.epochs, constants.MAX_EPOCHS)
    options = [Option(genome, min(2 * epochs, most), most)]
    for size in larger:
        # Up to the size of the probes, a model can join them in an ensemble.
        fewest = epochs if size <= constants.PAPER_IMAGE_SIZE else _EPOCHS_BEFORE_PIXELS
        options.append(Option(genome | {"image_size": size}, fewest, max(fewest, most)))
    return options


def best_fine_tune(
    options: Sequence[Option], problem: Problem, space: Space, fits: Callable[[Recipe], bool]
) -> tuple[Genome, Recipe] | None:
    """The last option that fits within the user's genes and limits, for as many epochs as fit."""
    for wanted, fewest, most in reversed(options):
        genome, cap = space.nearest(wanted), problem.settings.epochs or most
        recipe = problem.recipe(genome)
        if recipe.network.is_probe or not problem.within_limits(recipe):
            continue
        for epochs in range(min(most, cap), min(fewest, cap) - 1, -1):
            if fits(longer := replace(recipe, epochs=epochs)):
                return genome, longer
    return None
