"""Tune a small convolutional network on scikit-learn's handwritten digits.

landrace tune examples/pytorch/digits.py --out runs/digits --epochs 27 --budget 3m
"""

from functools import cache

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional

from landrace import Choice, Float, Int

space = {
    "optimizer": Choice("sgd", "adamw"),
    "lr": Float(1e-4, 1, log=True),
    "momentum": Float(0.5, 0.99, when={"optimizer": "sgd"}),
    "weight_decay": Float(1e-6, 1e-1, log=True),
    "batch_size": Choice(16, 32, 64, 128, 256, ordered=True),
    "width": Int(4, 64, log=True),
    "depth": Int(1, 4),
    "dropout": Float(0, 0.7),
    "noise": Float(0, 0.4),
}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@cache
def splits():
    """A worker runs many jobs, so it loads the data once."""
    digits = load_digits()
    images = torch.tensor(digits.images[:, None] / 16, dtype=torch.float32, device=DEVICE)
    labels = torch.tensor(digits.target, device=DEVICE)
    return (images[:1000], labels[:1000]), (images[1000:], labels[1000:])


def build(genes):
    width, layers = genes["width"], []
    for inputs in [1] + [width] * (genes["depth"] - 1):
        layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
    head = [nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(genes["dropout"]), nn.Linear(16 * width, 10)]
    return nn.Sequential(*layers, *head).to(DEVICE)


def optimizer_for(model, genes):
    shared = {"lr": genes["lr"], "weight_decay": genes["weight_decay"]}
    if genes["optimizer"] == "sgd":
        return torch.optim.SGD(model.parameters(), momentum=genes["momentum"], **shared)
    return torch.optim.AdamW(model.parameters(), **shared)


def train_one_epoch(model, optimizer, genes):
    images, labels = splits()[0]
    model.train()
    for batch in torch.randperm(len(images)).split(genes["batch_size"]):
        noisy = images[batch] + genes["noise"] * torch.randn_like(images[batch])
        optimizer.zero_grad()
        functional.cross_entropy(model(noisy), labels[batch]).backward()
        optimizer.step()


@torch.no_grad()
def validate(model):
    images, labels = splits()[1]
    logits = model.eval()(images)
    accuracy = (logits.argmax(1) == labels).float().mean()
    return functional.cross_entropy(logits, labels).item(), accuracy.item()


def train(job):
    torch.manual_seed(job.seed)
    model, checkpoint = build(job.genes), job.folder / "checkpoint.pt"
    optimizer = optimizer_for(model, job.genes)
    if job.start_epoch:
        saved = torch.load(checkpoint, map_location=DEVICE)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
    for epoch in range(job.start_epoch, job.stop_epoch):
        # A seed for each epoch gives the same result wherever the training paused.
        torch.manual_seed(job.seed + epoch)
        train_one_epoch(model, optimizer, job.genes)
        loss, accuracy = validate(model)
        job.report(-loss, val_accuracy=accuracy)
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict()}, checkpoint)
