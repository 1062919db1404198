"""The stock loop: torchvision's ResNet, ImageFolder, transforms and a DataLoader."""

import math
from pathlib import Path
from types import SimpleNamespace

import torch
from safetensors.torch import load_file
from torch import nn
from torchvision import datasets, models
from torchvision.transforms import InterpolationMode, v2

from landrace.models.build import IMAGENET_MEAN, IMAGENET_STD, build
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.recipe import Recipe
from landrace.train import augment
from landrace.train.optimizers import scheduled_rate


def transforms(size: int, strength: float) -> v2.Compose:
    """landrace's augmentations, one image at a time."""
    warp = v2.RandomAffine(
        math.degrees(augment.MAX_ROTATION) * strength,
        [augment.MAX_SHIFT * strength / 2] * 2,
        [1 / (1 + augment.MAX_ZOOM_OUT * strength), 1 / (1 - augment.MAX_ZOOM_IN * strength)],
        math.degrees(augment.MAX_SHEAR) * strength,
        InterpolationMode.BILINEAR,
    )
    colour = v2.ColorJitter(
        augment.MAX_BRIGHTNESS * strength,
        saturation=augment.MAX_SATURATION * strength,
        hue=augment.MAX_HUE / math.tau * strength,
    )
    changes = [v2.RandomHorizontalFlip(), v2.RandomVerticalFlip(), v2.RandomApply([warp]), colour]
    noise = v2.RandomApply([v2.GaussianNoise(sigma=augment.MAX_NOISE * strength / 2)])
    to_float = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    steps = [*changes, *to_float, noise] if strength else to_float
    return v2.Compose([v2.Resize((size, size)), *steps, v2.Normalize(IMAGENET_MEAN, IMAGENET_STD)])


def network(recipe: Recipe, classes: int, weights: Path | None) -> nn.Module:
    """torchvision's ResNet of the recipe's depths, started from `weights` if there are any."""
    spec = recipe.network
    if not isinstance(spec, ResNetSpec):
        # torchvision has no PDD-Net, so ours is trained in the stock way.
        net = build(recipe, classes, weights)
        net.mean.zero_(), net.std.fill_(1)
        return net
    block = models.resnet.BasicBlock if spec.block == "basic" else models.resnet.Bottleneck
    net = models.ResNet(block, list(spec.depths), classes, zero_init_residual=True)
    if weights:
        trunk = {name: value for name, value in load_file(weights).items() if "fc." not in name}
        net.load_state_dict(trunk, strict=False)
    return net


def optimizer(recipe: Recipe, net: nn.Module) -> torch.optim.Optimizer:
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(net.parameters(), momentum=0.9, weight_decay=recipe.weight_decay)
    return torch.optim.AdamW(net.parameters(), weight_decay=recipe.weight_decay)


class StockLoop:
    """Trains on the class folders in `data`/train, and validates on `data`/validation."""

    def __init__(
        self, recipe: Recipe, data: Path, weights: Path | None, device: torch.device, workers: int
    ):
        self.recipe, self.device, self.done = recipe, device, 0
        torch.manual_seed(recipe.seed)
        self.train, self.validation = (
            torch.utils.data.DataLoader(
                datasets.ImageFolder(
                    data / split, transforms(recipe.image_size, recipe.augmentation * on)
                ),
                recipe.batch_size,
                shuffle=on,
                drop_last=on,
                num_workers=workers,
                persistent_workers=workers > 0,
                pin_memory=device.type == "cuda",
            )
            for split, on in (("train", True), ("validation", False))
        )
        self.net = network(recipe, len(self.train.dataset.classes), weights).to(device)
        self.optimizer = optimizer(recipe, self.net)

    def _logits(self, images):
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.device.type == "cuda"):
            return self.net(images.to(self.device, non_blocking=True))

    def steps(self):
        """Train for an epoch, and yield after each step."""
        self.net.train()
        for images, labels in self.train:
            self.optimizer.param_groups[0]["lr"] = scheduled_rate(
                self.recipe, self.done, len(self.train)
            )
            self.optimizer.zero_grad()
            labels = labels.to(self.device, non_blocking=True)
            nn.functional.cross_entropy(self._logits(images).float(), labels).backward()
            self.optimizer.step()
            self.done += 1
            yield

    def run_epoch(self) -> SimpleNamespace:
        for _ in self.steps():
            pass
        self.net.eval()
        with torch.no_grad():
            right = [
                self._logits(images).argmax(1).cpu() == labels for images, labels in self.validation
            ]
        return SimpleNamespace(val_accuracy=torch.cat(right).float().mean().item())
