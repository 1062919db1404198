"""How much a default split leaks, and how near its score comes to that of new days."""

import argparse
import csv
import tempfile
from collections import defaultdict
from pathlib import Path
from random import Random

import numpy as np
import timm
import torch
from safetensors.torch import load_file

from benchmarks.common import RESULTS, data_folder, print_table
from landrace.data.dataset import Dataset
from landrace.data.images import read_pixels
from landrace.data.loading import load_dataset
from landrace.data.neighbours.bursts import near_training
from landrace.data.neighbours.grouping import mark_shared_bursts
from landrace.models.weights import find_weights
from landrace.recipes.layers import Shape
from landrace.recipes.portfolio import MOBILENET_V3
from landrace.recipes.recipe import DataOptions
from landrace.train.device import keep_freed_memory
from landrace.train.head import fit_head

RANDOM = {"group_by_time": False, "group_repeats": False}
SEEDS, HELD_SHARE, THINNED = range(5), 0.2, 3


@torch.no_grad()
def features_of(files: list[str], name: str) -> dict[str, torch.Tensor]:
    """Frozen MobileNetV3 features at 160 px."""
    if not (path := RESULTS / f"splits/{name}.npy").exists():
        net = timm.create_model(MOBILENET_V3).eval()
        net.load_state_dict(load_file(find_weights(MOBILENET_V3)))
        net.reset_classifier(0)
        net.to(memory_format=torch.channels_last)
        keep_freed_memory()
        mean, std = (torch.tensor(net.pretrained_cfg[key]) for key in ("mean", "std"))
        rows = np.empty((len(files), net.head_hidden_size), np.float32)
        for start in range(0, len(files), 16):
            pixels = np.stack([read_pixels(f, Shape(160, 160)) for f in files[start : start + 16]])
            images = (torch.from_numpy(pixels) / 255 - mean) / std
            rows[start : start + 16] = net(images.permute(0, 3, 1, 2))
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, rows)
    return dict(zip(files, torch.from_numpy(np.load(path)), strict=True))


def probe(dataset: Dataset, features: dict, *others: dict[str, str]) -> list[float]:
    """A linear head's drop without its bursts, its test accuracy, and that on each of `others`."""
    classes = dataset.classes
    train = dataset.rows("train", classes)
    own = torch.stack([features[dataset.samples[row].entry.file] for row in train.rows])
    head = fit_head(
        own, torch.from_numpy(train.labels), train.groups, len(classes), 0.1, train.bursts
    )

    def accuracy(labels: dict[str, str]) -> float:
        looks = (torch.stack([features[file] for file in labels]) - head.mean) / head.std
        answers = (looks @ head.weight.T + head.bias).argmax(1).tolist()
        return np.mean(
            [classes[n] == label for n, label in zip(answers, labels.values(), strict=True)]
        )

    test = {sample.entry.file: sample.label for sample in dataset.part("test")}
    return [head.burst_drop or 0.0, *map(accuracy, (test, *others))]


def held_days(labels: dict[str, str], seed: int) -> dict[str, str]:
    """Whole days of each class, about a fifth of its images and never more than two fifths."""
    days, held = defaultdict(lambda: defaultdict(list)), {}
    for file, label in labels.items():
        days[label][Path(file).name[:8]].append(file)
    for label, own in days.items():
        total, taken = sum(map(len, own.values())), 0
        for files in Random(seed).sample(list(own.values()), len(own)):
            if taken < HELD_SHARE * total and taken + len(files) <= 2 * HELD_SHARE * total:
                held, taken = held | dict.fromkeys(files, label), taken + len(files)
    return held


def spread(values: list[float]) -> str:
    return f"{np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def deepweeds(folder: Path) -> None:
    rows = []
    for name, options in (("random", RANDOM), ("default", {})):
        whole = load_dataset(str(folder), DataOptions(**options, labels_from="labels/labels.csv"))
        near = len(near_training(whole.samples, 60)) / len(whole.part("test"))
        rows.append([name, f"{near:.1%}", len(whole.unscored), whole.summary().totals])
    print_table(["DeepWeeds", "Within a minute of training", "Unscored", "Split"], rows)
    print(*whole.notes, sep="\n")
    labels = dict(sorted((sample.entry.file, sample.label) for sample in whole.samples)[::THINNED])
    features, scores = features_of(list(labels), "deepweeds"), defaultdict(list)
    for seed in SEEDS:
        held = held_days(labels, seed)
        with tempfile.TemporaryDirectory() as scratch:
            with (table := Path(scratch, "labels.csv")).open("w", newline="") as file:
                kept = (pair for pair in labels.items() if pair[0] not in held)
                csv.writer(file).writerows([("file", "label"), *kept])
            drawn, given = (load_dataset(str(table), DataOptions(**o), seed) for o in ({}, RANDOM))
        scores["default"].append(probe(drawn, features, held)[1:])
        # The random split stands in for one that the user gave.
        given.options = DataOptions()
        for sample in given.samples:
            sample.entry.split = sample.split
        mark_shared_bursts(given)
        drop, test, truth = probe(given, features, held)
        share = given.summary().near_training / len(given.part("test"))
        scores["random"].append([test, truth])
        scores["random, estimated for a new occasion"].append([test - share * drop, truth])
    rows = [
        [name, *map(spread, zip(*own, strict=True)), f"{np.abs(np.diff(own)).mean():.3f}"]
        for name, own in scores.items()
    ]
    print_table(["Split", "Reported", "On the held days", "Mean distance"], rows)


def plantvillage(data: Path) -> None:
    with (data / "plantvillage-leaves.csv").open(encoding="utf-8") as table:
        leaf = {row["path"]: row["leaf"] for row in csv.DictReader(table)}

    def leak(dataset: Dataset) -> float:
        trained = {leaf[sample.entry.path] for sample in dataset.part("train")}
        tested = filter(None, (leaf[sample.entry.path] for sample in dataset.part("test")))
        return np.mean([own in trained for own in tested])

    rows = []
    for name, options in (("random", RANDOM), ("default", {})):
        made = [load_dataset(str(data / "plantvillage"), DataOptions(**options), s) for s in SEEDS]
        rows.append([name, spread(list(map(leak, made))), max(len(d.unscored) for d in made)])
    print_table(["plantvillage", "Test images whose leaf is in training", "Unscored"], rows)


def coffee(folder: Path) -> None:
    rows = []
    for column in ("predominant_stress", "severity"):
        for name, options in (("random", RANDOM), ("default", {})):
            chosen = DataOptions(**options, label_column=column)
            made = [load_dataset(str(folder), chosen, seed) for seed in SEEDS]
            features = features_of(sorted(s.entry.file for s in made[0].samples), "coffee")
            scores = [probe(dataset, features)[1] for dataset in made]
            rows.append([column, name, made[0].summary().groups, spread(scores)])
    print_table(["Coffee", "Split", "Groups", "Reported"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--deepweeds", type=Path, help="the folder of data/ and labels/")
    parser.add_argument("--coffee", type=Path, help="the folder of leaf/ and dataset.csv")
    arguments = parser.parse_args()
    plantvillage(data_folder())
    for measure, folder in ((coffee, arguments.coffee), (deepweeds, arguments.deepweeds)):
        if folder:
            measure(folder.absolute())
