"""Build the classifier that a recipe describes."""

from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from landrace.models.network import Network
from landrace.recipes.recipe import Recipe

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def memory_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on Apple's GPU it gives wrong gradients."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


class Classifier(nn.Module):
    """Takes RGB in 0 to 1, shaped (batch, 3, height, width), and gives logits."""

    mean: Tensor
    std: Tensor

    def __init__(self, net: Network, frozen_stages: int = 0, intact_stages: int = 0) -> None:
        super().__init__()
        self.net: Any = net
        config = getattr(net, "pretrained_cfg", {})
        for name, default in (("mean", IMAGENET_MEAN), ("std", IMAGENET_STD)):
            self.register_buffer(name, torch.tensor(config.get(name, default)).view(1, 3, 1, 1))
        self.frozen: list[nn.Module] = getattr(net, "stages", [])[:frozen_stages]
        for stage in self.frozen:
            stage.requires_grad_(False)
        self._as_pretrained = self.frozen[:intact_stages]

    def train(self, mode: bool = True) -> Self:
        """Frozen stages keep ImageNet's batch-norm statistics, where those still hold."""
        super().train(mode)
        for stage in self._as_pretrained:
            stage.eval()
        return self

    def normalized(self, images: Tensor) -> Tensor:
        if memory_layout(images.device) == torch.contiguous_format:
            images = images.contiguous()
        return (images - self.mean) / self.std

    def features(self, images: Tensor) -> Tensor:
        features: Tensor = self.net.forward_features(self.normalized(images))
        return features

    def forward(self, images: Tensor, *more: Tensor) -> Tensor:
        """In place of pixels, `images` may be the stored output of the frozen layers.

        That comes as the bits of bfloat16, channels last. A backbone's has early features too.
        """
        if images.dtype != torch.int16:
            return cast(Tensor, self.net.forward_head(self.features(images)))
        x, device = images.view(torch.bfloat16), images.device
        if x.ndim == 4:
            x = x.permute(0, 3, 1, 2).contiguous(memory_format=memory_layout(device))
        # A transformer's tokens stay in float32 between its blocks.
        mixed = x.ndim == 4 and torch.is_autocast_enabled(device.type)
        x = x.to(torch.get_autocast_dtype(device.type) if mixed else torch.float32)
        if more:
            return cast(Tensor, self.net.forward_cached(x, *more))
        return cast(Tensor, self.net.forward_head(self.net.forward_features(x, len(self.frozen))))


def build(
    recipe: Recipe, classes: int, weights: Path | None = None, device: torch.device | None = None
) -> Classifier:
    """The recipe's network, started from the ImageNet `weights` file and laid out for `device`."""
    builder = import_module(recipe.family.builder).build_network
    # Drawing the first weights on the CPU would take longer than a GPU's epoch.
    with device if device and device.type == "cuda" else nullcontext():
        net = builder(recipe.network, classes, recipe.image_shape, weights)
    classifier = Classifier(net, recipe.frozen_stages, recipe.network.intact_stages).train()
    if device:
        classifier.to(device, memory_format=memory_layout(device))  # type: ignore[call-overload]
    return classifier


class Ensemble(nn.Module):
    """The mean of its members' calibrated logits."""

    temperatures: Tensor

    def __init__(self, members: Sequence[Classifier]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.register_buffer(
            "temperatures", torch.ones(len(members), device=members[0].mean.device)
        )

    def combined(self, logits: list[Tensor]) -> Tensor:
        return (torch.stack(logits) / self.temperatures[:, None, None]).mean(0)

    def forward(self, images: Tensor) -> Tensor:
        return self.combined([member(images) for member in self.members])


def build_model(recipe: Recipe, classes: int, device: torch.device | None = None) -> nn.Module:
    """The untrained module of any recipe, an ensemble's too, to load its weights into."""
    if recipe.members:
        return Ensemble([build(member, classes, device=device) for member in recipe.members])
    return build(recipe, classes, device=device)


def tensor_shapes(recipe: Recipe, classes: int) -> dict[str, tuple[int, ...]]:
    """Of a network's weights, by name, without allocating them."""
    with torch.device("meta"):
        return {name: tuple(t.shape) for name, t in build(recipe, classes).state_dict().items()}
