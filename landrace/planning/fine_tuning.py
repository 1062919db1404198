"""The best long training of a leader that fits in a given time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from landrace.planning import constants
from landrace.planning.problem import Problem
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.genes import Gene, Genome, values_of
from landrace.recipes.recipe import Recipe

_FLIPS_ONLY = 0.01
_EPOCHS_FROM_IMAGES, _EPOCHS_BEFORE_PIXELS, _MOST_EPOCHS = 5, 20, 30
_EPOCHS_OF_LONG_TRAINING = 10
# Views, crop, and the fewest and most epochs. More epochs need more views, or they overfit.
_VIEW_TRAININGS = ((1, 0.5, 2, 10), (2, 0.57, 8, 20), (4, 0.57, 16, 30), (4, 0.72, 20, 30))


class Option(NamedTuple):
    """A genome, and the range of epochs over which it is worth training."""

    genome: Genome
    fewest_epochs: int
    most_epochs: int


def _top_block_options(probe: Genome, spec: BackboneSpec) -> Iterator[Option]:
    """More and more blocks, on cached outputs."""
    kept = spec.kept_blocks
    cached = sorted((d for d in spec.backbone.cached_depths if d < kept), reverse=True)
    last, *earlier = cached or [(kept + 1) // 2]
    counts = dict.fromkeys(range(1, kept - last + 1), 3)
    # Between two cached outputs, frozen blocks would run in every epoch and learn nothing.
    counts |= {kept - depth: _EPOCHS_FROM_IMAGES for depth in earlier}
    for trained, fewest in counts.items():
        yield Option(probe | {"trained_fraction": round(trained / kept, 3)}, fewest, 8)


def _deep_genome(probe: Genome, spec: BackboneSpec) -> Genome:
    """Most blocks train, with flips. The early ones get more to do, so the rate is more even."""
    decay = round((1 + spec.backbone.layer_decay) / 2, 3)
    return probe | {"layer_decay": decay, "trained_fraction": 0.83, "augmentation": _FLIPS_ONLY}


def _long_options(deep: Genome, sizes: Sequence[int]) -> Iterator[Option]:
    """All blocks with augmentation, and then on larger images."""
    whole = deep | {"rate_factor": 0.5, "trained_fraction": 1.0, "augmentation": 0.3}
    yield Option(whole, 12, _MOST_EPOCHS)
    for size in (size for size in sizes if size > deep["image_size"]):
        yield Option(whole | {"image_size": size}, _EPOCHS_BEFORE_PIXELS, _MOST_EPOCHS)


def _backbone_options(probe: Genome, spec: BackboneSpec, sizes: Sequence[int]) -> Iterator[Option]:
    yield from _top_block_options(probe, spec)
    deep, fewest = _deep_genome(probe, spec), _EPOCHS_FROM_IMAGES
    yield Option(deep | {"rate_factor": 0.5}, fewest if spec.backbone.cached_depths else 2, 12)
    yield from _long_options(deep, sizes)


def _new_feature_options(
    probe: Genome, spec: BackboneSpec, sizes: Sequence[int]
) -> Iterator[Option]:
    """Early blocks have to learn, so the last blocks and some pixels are given up for that."""
    yield from _top_block_options(probe, spec)
    deep = _deep_genome(probe, spec) | {"kept_fraction": 0.83, "head_inputs": 2}
    useful = min(constants.USEFUL_IMAGE_SIZE, probe["image_size"])
    for number, size in enumerate(s for s in sizes if useful <= s <= probe["image_size"]):
        yield Option(deep | {"image_size": size}, _EPOCHS_FROM_IMAGES if number else 3, 12)
    yield from _long_options(deep, sizes)


def _longer_options(genome: Genome, epochs: int, sizes: Sequence[int]) -> Iterator[Option]:
    """For a candidate of evolution: more epochs, and then larger images."""
    most = min(max(4 * epochs, _MOST_EPOCHS), constants.MAX_EPOCHS)
    for size in sorted({*sizes, genome["image_size"]}):
        # Up to the size of the probes, a model can join them in an ensemble.
        large = size > max(constants.PAPER_IMAGE_SIZE, genome["image_size"])
        fewest = _EPOCHS_BEFORE_PIXELS if large else min(2 * epochs, most)
        if size >= min(constants.USEFUL_IMAGE_SIZE, genome["image_size"]):
            yield Option(genome | {"image_size": size}, fewest, most)


def with_teacher(options: list[Option], weight: float) -> list[Option]:
    """A teacher gains more than the last step of any of these, and its pass costs about as much."""
    taught = [o._replace(genome=o.genome | {"teacher_weight": weight}) for o in options[1:]]
    return options[:2] + taught if weight else options


def long_training_options(trial: Genome, genes: Mapping[str, Gene]) -> list[Option]:
    """Ways to train a trial's network in full, from the cheapest to the best.

    The rate that does best in a trial is about twice what suits a long training.
    """
    rates = (name for name in ("learning_rate", "sgd_learning_rate") if name in trial)
    trial = trial | {name: genes[name].nearest(trial[name] / 2) for name in rates}
    if trial.get("views"):
        return [
            Option(trial | {"views": views, "crop": crop}, fewest, most)
            for views, crop, fewest, most in _VIEW_TRAININGS
        ]
    own = trial["image_size"]
    return [
        Option(
            trial | {"image_size": size},
            _EPOCHS_OF_LONG_TRAINING if size > own else 2,
            _MOST_EPOCHS,
        )
        for size in sorted(size for size in values_of(genes["image_size"]) if size >= own)
    ]


def fine_tuning_options(
    genome: Genome, recipe: Recipe, sizes: Sequence[int], probes_mislead: bool = False
) -> list[Option]:
    """Ways to spend more on a leader, from the cheapest to the best."""
    if not (isinstance(spec := recipe.network, BackboneSpec) and spec.is_probe):
        return list(_longer_options(genome, recipe.epochs, sizes))
    options = _new_feature_options if probes_mislead else _backbone_options
    return list(options(genome, spec, sizes))


def best_fine_tune(
    options: Sequence[Option],
    problem: Problem,
    nearest: Callable[[Genome], Genome],
    fits: Callable[[Recipe], bool],
) -> tuple[Genome, Recipe] | None:
    """The last option that fits within the user's genes and limits, for as many epochs as fit."""
    for wanted, fewest, most in reversed(options):
        genome, cap = nearest(wanted), problem.settings.epochs or most
        recipe = problem.recipe(genome)
        if recipe.network.is_probe or not problem.within_limits(recipe):
            continue
        # Some networks take no teacher.
        taught = {"teacher_weight": recipe.teacher_weight} if "teacher_weight" in genome else {}
        for epochs in range(min(most, cap), min(fewest, cap) - 1, -1):
            if fits(longer := replace(recipe, epochs=epochs)):
                return genome | taught, longer
    return None
