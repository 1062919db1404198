"""The two papers' networks, and the baselines that they compare with."""

from landrace.core.recipe import Recipe
from landrace.core.specs import PddNetSpec, ResNetSpec, TimmSpec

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

# Each baseline's timm model, and an AdamW learning rate that suits its weights.
_BASELINES = {
    "resnet18": ("resnet18.a1_in1k", 1e-3),
    "resnet50": ("resnet50.a1_in1k", 1e-3),
    "resnet101": ("resnet101.a1_in1k", 1e-3),
    "resnet152": ("resnet152.a1_in1k", 1e-3),
    "vgg16": ("vgg16.tv_in1k", 1e-4),
    "vgg19": ("vgg19.tv_in1k", 1e-4),
    "densenet121": ("densenet121.tv_in1k", 3e-4),
    "densenet201": ("densenet201.tv_in1k", 3e-4),
    "inception_v3": ("inception_v3.tv_in1k", 3e-4),
    "mobilenet": ("mobilenetv2_100.ra_in1k", 1e-3),
}


def baseline(timm_name: str, learning_rate: float = 3e-4) -> Recipe:
    return Recipe(TimmSpec(timm_name), learning_rate=learning_rate, weight_decay=0.05)


PRESETS = PAPERS | {name: baseline(*entry) for name, entry in _BASELINES.items()}
