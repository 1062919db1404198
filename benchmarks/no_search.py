"""No search: one fine-tune of timm's pretrained ResNet-18 that fills the time."""

import math
import time

import timm
import torch
from timm.data import create_transform
from timm.optim import create_optimizer_v2

from landrace.data.dataset import Dataset
from landrace.data.images import open_image
from landrace.models.weights import find_weights
from landrace.train.device import best_device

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


def no_search(dataset: Dataset, seconds: float, seed: int) -> dict:
    """The schedule follows the clock, so that it ends when the time does."""
    began, device = time.monotonic(), best_device()
    torch.manual_seed(seed)
    overlay = {"file": str(find_weights(NAME))}
    net = timm.create_model(
        NAME, True, num_classes=len(dataset.classes), pretrained_cfg_overlay=overlay
    ).to(device)
    optimizer = create_optimizer_v2(net, "adamw", RATE, weight_decay=0.05)
    cuda = device.type == "cuda"
    train = torch.utils.data.DataLoader(
        _Images(dataset, "train"), BATCH, shuffle=True, drop_last=True, num_workers=8 * cuda
    )
    steps = 0
    while time.monotonic() - began < seconds:
        for images, labels in train:
            if (progress := (time.monotonic() - began) / seconds) >= 1:
                break
            for group in optimizer.param_groups:
                group["lr"] = _rate(progress)
            optimizer.zero_grad()
            with torch.autocast(device.type, torch.bfloat16, enabled=cuda):
                logits = net(images.to(device))
            torch.nn.functional.cross_entropy(
                logits.float(), labels.to(device), label_smoothing=0.1
            ).backward()
            optimizer.step()
            steps += 1

    @torch.no_grad()
    def correct(split: str) -> list[bool]:
        batches = torch.utils.data.DataLoader(_Images(dataset, split), BATCH)
        return torch.cat([net(x.to(device)).argmax(1).cpu() == y for x, y in batches]).tolist()

    net.eval()
    validation = correct("validation")
    return {
        "curve": [(seconds, sum(validation) / len(validation))],
        "correct": correct("test"),
        "epochs": steps / len(train),
    }
