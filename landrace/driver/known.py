"""The recipes that a search starts from. Each is fitted to the budget by its image size."""

from landrace.core.presets import PRESETS, baseline
from landrace.core.recipe import Recipe
from landrace.core.specs import PddNetSpec, ResNetSpec
from landrace.search.genome import encode
from landrace.search.space import Genome


def _resnet(block: str, depths: tuple[int, ...], frozen: int, rate: float) -> Genome:
    network = ResNetSpec(block=block, depths=depths)  # type: ignore[arg-type]
    return encode(_tuned(network, frozen, rate))


def _pddnet(convolutions: tuple[int, ...], width: float, frozen: int, rate: float) -> Genome:
    network = PddNetSpec(convolutions=convolutions, width=width, dense_layers=2, growth=16)
    return encode(_tuned(network, frozen, rate))


def _tuned(network: ResNetSpec | PddNetSpec, frozen: int, rate: float) -> Recipe:
    return Recipe(
        network, frozen_stages=frozen, learning_rate=rate, weight_decay=0.05, augmentation=0.3
    )


# Each family's, from the largest to the smallest. timm's ResNet weights are large in norm, and
# take higher rates than VGG's.
KNOWN = {
    "resnet": [
        _resnet("bottleneck", (3, 12, 47, 3), 0, 5e-4),
        _resnet("bottleneck", (3, 4, 6, 3), 0, 1e-3),
        _resnet("bottleneck", (3, 4, 6, 3), 2, 2e-3),
        _resnet("basic", (2, 2, 2, 2), 0, 3e-3),
        _resnet("bottleneck", (3, 4, 2, 1), 3, 3e-3),
        _resnet("bottleneck", (3, 4, 1, 1), 3, 3e-3),
        _resnet("basic", (2, 2, 2, 1), 2, 5e-3),
        _resnet("basic", (2, 2, 1, 1), 2, 5e-3),
        _resnet("basic", (1, 1, 1, 1), 2, 5e-3),
    ],
    "pddnet": [
        _pddnet((2, 2, 3, 3, 3), 1.0, 0, 1e-4),
        _pddnet((2, 2, 3, 3, 1), 1.0, 2, 3e-4),
        _pddnet((1, 2, 2, 1, 1), 0.5, 2, 1e-3),
        _pddnet((1, 2, 2, 1, 1), 0.25, 0, 2e-3),
        _pddnet((1, 1, 2, 1, 1), 0.25, 1, 2e-3),
        _pddnet((1, 1, 1, 1, 1), 0.125, 0, 4e-3),
    ],
}


def known_genomes(family: str) -> list[Genome]:
    if family in KNOWN:
        return KNOWN[family]
    presets = (recipe for recipe in PRESETS.values() if recipe.family.split(".")[0] == family)
    return [encode(next(presets, None) or baseline(family)) | {"family": family}]
