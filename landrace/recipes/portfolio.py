"""The pretrained models that the `backbone` family knows block by block."""

from dataclasses import dataclass
from typing import Literal

DINOV2_SMALL, DINOV2_BASE = "vit_small_patch14_dinov2.lvd142m", "vit_base_patch14_dinov2.lvd142m"
CONVNEXT_TINY, MOBILENET_V3 = "convnext_tiny.fb_in22k", "mobilenetv3_large_100.ra_in1k"


@dataclass(frozen=True)
class Backbone:
    """What suits one pretrained model. Blocks are counted from one, and the first has the stem."""

    title: str
    kind: Literal["transformer", "convnext", "mobile", "whole"]
    blocks: int
    head_depths: tuple[int, ...]
    """The blocks whose pooled outputs make the best head, the most useful first."""
    cached_depths: tuple[int, ...]
    """The blocks whose outputs are kept, so that a fine-tune need not run those before again."""
    learning_rate: float
    """For AdamW at the last block."""
    layer_decay: float
    forward_units: float
    """A forward pass on a CPU, in those of ResNet-18. A search corrects it by measuring."""
    needs_gpu: bool = False

    @property
    def training_passes(self) -> float:
        """A trained block costs this many of its forward passes, as measured on a CPU."""
        return 4.3 if self.kind == "mobile" else 3.0

    @property
    def starting_penalty(self) -> float:
        """On the head that a fine-tune starts from.

        A head that already gets its training images right leaves the blocks little to learn, which
        costs ConvNeXt two to eight points of accuracy. DINOv2 does best from a closer fit.
        """
        return 1.5 if self.kind == "transformer" else 15.0


PORTFOLIO = {
    DINOV2_BASE: Backbone(
        "DINOv2-B", "transformer", 12, (12, 8, 10, 6), (7,), 7e-5, 0.85, 11, True
    ),
    DINOV2_SMALL: Backbone("DINOv2-S", "transformer", 12, (12, 8, 10, 6), (7,), 1.5e-4, 0.85, 3.1),
    CONVNEXT_TINY: Backbone("ConvNeXt-T", "convnext", 18, (18, 15, 12, 6), (6, 11), 4e-4, 0.9, 2.3),
    MOBILENET_V3: Backbone("MobileNetV3", "mobile", 16, (16, 12, 14, 6), (6,), 1.5e-3, 0.9, 0.45),
}
"""Those of a default search, the most accurate first. All are under the Apache 2.0 licence."""

_OTHERS = {
    "vit_large_patch14_dinov2.lvd142m": Backbone(
        "DINOv2-L", "transformer", 24, (24, 16, 20, 12), (14,), 5e-5, 0.9, 45
    ),
    "convnext_base.fb_in22k": Backbone(
        "ConvNeXt-B", "convnext", 36, (36, 33, 24, 6), (6, 22), 2e-4, 0.95, 7
    ),
    "efficientnet_b0.ra_in1k": Backbone(
        "EfficientNet-B0", "mobile", 16, (16, 11, 14, 5), (5,), 5e-4, 0.9, 0.8
    ),
}
# These were pretrained with AdamW at low rates, and a ResNet's rate wipes out what they know.
_DELICATE = ("vit", "deit", "beit", "eva", "swin", "maxvit", "convnext", "aimv2", "flexivit")


def usual_learning_rate(name: str) -> float:
    """An AdamW rate for fine-tuning all of a timm model alike."""
    return 2e-5 if "dino" in name else 5e-5 if name.startswith(_DELICATE) else 3e-4


def backbone_named(name: str) -> Backbone:
    """Any other timm model is one block, which is either frozen or trained."""
    for known, backbone in (PORTFOLIO | _OTHERS).items():
        # The part after the dot names the weights, and the blocks are the same for all.
        if name.split(".")[0] == known.split(".")[0]:
            return backbone
    return Backbone(name, "whole", 1, (1,), (), usual_learning_rate(name), 1.0, 4)
