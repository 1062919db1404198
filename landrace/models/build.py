"""Build the classifier that a recipe describes."""

from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import torch
from safetensors import safe_open
from torch import Tensor, nn

from landrace.core.errors import InputError
from landrace.core.recipe import Recipe
from landrace.core.specs import PddNetSpec, ResNetSpec, TimmSpec
from landrace.models.graft import graft_pddnet, graft_resnet, intact_stages
from landrace.models.pddnet import PddNet
from landrace.models.resnet import ResNet
from landrace.models.weights import check_timm_name

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def memory_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on Apple's GPU it gives wrong gradients."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


class Classifier(nn.Module):
    """Takes RGB in 0 to 1, shaped (batch, 3, side, side), and gives logits."""

    mean: Tensor
    std: Tensor

    def __init__(self, net: Any, frozen_stages: int = 0, intact: int = 0) -> None:
        super().__init__()
        self.net: Any = net
        config = getattr(net, "pretrained_cfg", {})
        for name, default in (("mean", IMAGENET_MEAN), ("std", IMAGENET_STD)):
            self.register_buffer(name, torch.tensor(config.get(name, default)).view(1, 3, 1, 1))
        frozen: list[nn.Module] = self.net.stages[:frozen_stages] if frozen_stages else []
        for stage in frozen:
            stage.requires_grad_(False)
        self._as_pretrained = frozen[:intact]

    def train(self, mode: bool = True) -> Self:
        """Frozen stages keep ImageNet's batch-norm statistics, where those still hold."""
        super().train(mode)
        for stage in self._as_pretrained:
            stage.eval()
        return self

    def features(self, images: Tensor) -> Tensor:
        if memory_layout(images.device) == torch.contiguous_format:
            images = images.contiguous()
        features: Tensor = self.net.forward_features((images - self.mean) / self.std)
        return features

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.net.forward_head(self.features(images))
        return logits


@lru_cache(maxsize=32)
def _takes_image_size(name: str) -> bool:
    import timm

    config = timm.models.get_pretrained_cfg(name)
    return bool(config and config.fixed_input_size)


def _timm_net(name: str, classes: int, image_size: int, weights: Path | None) -> nn.Module:
    import timm

    check_timm_name(name)
    options: dict[str, Any] = {"img_size": image_size} if _takes_image_size(name) else {}
    if weights:
        options["pretrained_cfg_overlay"] = {"file": str(weights), "custom_load": False}
    return timm.create_model(name, pretrained=bool(weights), num_classes=classes, **options)


def _graft(net: nn.Module, spec: ResNetSpec | PddNetSpec, weights: Path) -> None:
    graft: Any = graft_resnet if isinstance(spec, ResNetSpec) else graft_pddnet
    try:
        with safe_open(weights, "pt") as source:
            graft(net, spec, source.get_tensor)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise InputError(f"{weights} does not hold {spec.weights}: {error}") from None


def build(
    recipe: Recipe, classes: int, weights: Path | None = None, device: torch.device | None = None
) -> Classifier:
    """The recipe's network, started from the ImageNet `weights` file and laid out for `device`."""
    spec, intact = recipe.network, 0
    if isinstance(spec, TimmSpec):
        net = _timm_net(spec.name, classes, recipe.image_size, weights)
    else:
        # Drawing the first weights on the CPU would take longer than a GPU's epoch.
        with device if device and device.type == "cuda" else nullcontext():
            if isinstance(spec, ResNetSpec):
                net, intact = ResNet(spec, classes), intact_stages(spec)
            else:
                net = PddNet(spec, classes, recipe.image_size)
        if weights:
            _graft(net, spec, weights)
    classifier = Classifier(net, recipe.frozen_stages, intact).train()
    if device:
        classifier.to(device, memory_format=memory_layout(device))  # type: ignore[call-overload]
    return classifier
