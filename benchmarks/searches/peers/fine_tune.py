"""One fine-tune of a pretrained timm model, whose schedule fills the time."""

import math
import time
from itertools import chain, repeat

import timm
import torch
from timm.data import create_transform
from timm.optim import create_optimizer_v2
from torch import nn

from landrace.data.dataset import Dataset
from landrace.data.images import opened
from landrace.deploy.onnx import measure_latency
from landrace.models.weights import find_weights
from landrace.recipes.families.timm_model import TimmSpec
from landrace.recipes.layers import image_shape
from landrace.recipes.recipe import Recipe
from landrace.train.device import autocast, best_device, compute_type, keep_freed_memory

BATCH, WARM_UP = 32, 0.1


class _Images(torch.utils.data.Dataset):
    """Whole images in their own proportions, since timm's small crops would miss most lesions."""

    def __init__(self, dataset: Dataset, split: str, size: int) -> None:
        self.samples, self.classes = dataset.part(split), dataset.classes
        ratio = dataset.summary().aspect_ratio
        self.transform = create_transform(
            (3, *image_shape(size, ratio)),
            split == "train",
            scale=(0.7, 1),
            ratio=(ratio * 3 / 4, ratio * 4 / 3),
            vflip=0.5,
            color_jitter=0.2,
            interpolation="bicubic",
            crop_pct=1.0,
            crop_mode="squash",
        )

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int):
        sample = self.samples[index]
        with opened(sample.entry.file) as photo:
            return self.transform(photo.rgb), self.classes.index(sample.label)


def _share_of_rate(progress: float) -> float:
    if progress < WARM_UP:
        return progress / WARM_UP
    return (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


def fine_tune(
    dataset: Dataset,
    seconds: float,
    seed: int,
    name: str,
    size: int = 224,
    rate: float = 1e-3,
    precision: str = "auto",
) -> dict:
    """It gets landrace's memory layout. All of the time is for training."""
    began, device = time.monotonic(), best_device()
    torch.manual_seed(seed)
    keep_freed_memory()
    overlay = {"file": str(find_weights(name))}
    net = timm.create_model(
        name, True, num_classes=len(dataset.classes), pretrained_cfg_overlay=overlay
    ).to(device, memory_format=torch.channels_last)
    optimizer = create_optimizer_v2(net, "adamw", rate, weight_decay=0.05)
    loaders = 8 * (device.type == "cuda")
    train = torch.utils.data.DataLoader(
        _Images(dataset, "train", size), BATCH, shuffle=True, drop_last=True, num_workers=loaders
    )
    steps = 0
    for images, labels in chain.from_iterable(repeat(train)):
        if (share := (time.monotonic() - began) / seconds) >= 1:
            break
        for group in optimizer.param_groups:
            group["lr"] = rate * _share_of_rate(share)
        optimizer.zero_grad()
        with autocast(device, compute_type(precision, device)):
            logits = net(images.to(device)).float()
        nn.functional.cross_entropy(logits, labels.to(device), label_smoothing=0.1).backward()
        optimizer.step()
        steps += 1
    net.eval()
    test = torch.utils.data.DataLoader(_Images(dataset, "test", size), BATCH)
    with torch.no_grad():
        correct = torch.cat([net(x.to(device)).argmax(1).cpu() == y for x, y in test])
    seconds = time.monotonic() - began
    return {"correct": correct.tolist(), "seconds": seconds, "epochs": steps / len(train)}


def fine_tune_within(
    dataset: Dataset, seconds: float, seed: int, name: str, limit_ms: float, **options
) -> dict:
    """At the largest image size, in steps of 16, whose ONNX model meets the limit."""
    ratio, classes = dataset.summary().aspect_ratio, len(dataset.classes)
    for size in range(256, 31, -16):
        recipe = Recipe(TimmSpec(name), image_size=size, aspect_ratio=ratio)
        if (latency := measure_latency(recipe, classes)) <= limit_ms:
            break
    return fine_tune(dataset, seconds, seed, name, size, **options) | {
        "size": size,
        "latency_ms": latency,
    }
