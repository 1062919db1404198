"""No search: one fine-tune of timm's pretrained ResNet-18 that fills the time."""

import math
import time
from collections.abc import Callable
from itertools import chain, repeat

import numpy as np
import timm
import torch
from timm.data import create_transform
from timm.optim import create_optimizer_v2
from torch import nn

from landrace.data.dataset import Dataset
from landrace.data.images import open_image
from landrace.models.weights import find_weights
from landrace.train.device import best_device, compute_type

NAME, SIZE, BATCH, RATE, WARM_UP = "resnet18.a1_in1k", 224, 32, 1e-3, 0.1


class _Images(torch.utils.data.Dataset):
    def __init__(self, dataset: Dataset, split: str) -> None:
        self.samples, self.classes = dataset.part(split), dataset.classes
        self.transform = create_transform(SIZE, split == "train", interpolation="bicubic")

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int):
        sample = self.samples[index]
        return self.transform(open_image(sample.entry.file)), self.classes.index(sample.label)


def _rate(progress: float) -> float:
    if progress < WARM_UP:
        return RATE * progress / WARM_UP
    return RATE * (1 + math.cos(math.pi * (progress - WARM_UP) / (1 - WARM_UP))) / 2


def fine_tune(
    dataset: Dataset, seed: int, progress: Callable[[float], float], quick: bool = False
) -> tuple[nn.Module, float]:
    """Train until `progress(epochs done)` is 1. `quick` takes landrace's format and layout."""
    device = best_device()
    torch.manual_seed(seed)
    overlay = {"file": str(find_weights(NAME))}
    net = timm.create_model(
        NAME, True, num_classes=len(dataset.classes), pretrained_cfg_overlay=overlay
    ).to(device, memory_format=torch.channels_last if quick else torch.contiguous_format)
    optimizer = create_optimizer_v2(net, "adamw", RATE, weight_decay=0.05)
    cuda = device.type == "cuda"
    half = cuda or (quick and compute_type("auto", device) == torch.bfloat16)
    train = torch.utils.data.DataLoader(
        _Images(dataset, "train"), BATCH, shuffle=True, drop_last=True, num_workers=8 * cuda
    )
    for step, (images, labels) in enumerate(chain.from_iterable(repeat(train))):
        if (share := progress(step / len(train))) >= 1:
            break
        for group in optimizer.param_groups:
            group["lr"] = _rate(share)
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=half):
            logits = net(images.to(device))
        nn.functional.cross_entropy(
            logits.float(), labels.to(device), label_smoothing=0.1
        ).backward()
        optimizer.step()
    return net.eval(), step / len(train)


@torch.no_grad()
def predict(net: nn.Module, dataset: Dataset, split: str) -> tuple[np.ndarray, np.ndarray]:
    """A split's labels, and the network's logits."""
    batches = torch.utils.data.DataLoader(_Images(dataset, split), BATCH)
    labels, logits = zip(*((y, net(x.to(best_device())).cpu()) for x, y in batches), strict=True)
    return torch.cat(labels).numpy(), torch.cat(logits).numpy()


def no_search(dataset: Dataset, seconds: float, seed: int) -> dict:
    """The schedule follows the clock, so that it ends when the time does."""
    began = time.monotonic()
    net, epochs = fine_tune(dataset, seed, lambda _: (time.monotonic() - began) / seconds)
    scored = (predict(net, dataset, split) for split in ("validation", "test"))
    validation, test = (logits.argmax(1) == labels for labels, logits in scored)
    return {"curve": [(seconds, validation.mean())], "correct": test.tolist(), "epochs": epochs}
