"""The two papers' networks, and the baselines that they compare with."""

from landrace.recipes.families.pddnet import PddNetSpec
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.families.timm_model import BASELINES, TimmSpec
from landrace.recipes.portfolio import usual_learning_rate
from landrace.recipes.recipe import Recipe

PAPERS = {
    "resnet197": Recipe(
        ResNetSpec(block="bottleneck", depths=(3, 12, 47, 3)),
        epochs=1000,
        batch_size=64,
        optimizer="adam",
        learning_rate=0.001,
        balance="oversample",
    ),
    "pddnet": Recipe(
        PddNetSpec(),
        epochs=100,
        batch_size=32,
        optimizer="sgd",
        learning_rate=0.001,
        weight_decay=0.0005,
        loss="focal",
        balance="weights",
    ),
}


def baseline(timm_name: str, learning_rate: float | None = None) -> Recipe:
    """A plain fine-tune of a timm model."""
    rate = learning_rate or usual_learning_rate(timm_name)
    return Recipe(TimmSpec(timm_name), learning_rate=rate, weight_decay=0.05)


PRESETS = PAPERS | {name: baseline(*entry) for name, entry in BASELINES.items()}

YARDSTICK = Recipe(ResNetSpec())
"""ResNet-18, in whose epochs the planner counts a budget."""
