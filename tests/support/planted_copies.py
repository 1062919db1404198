"""Plant copies among real photographs, and score the groups that the audit makes of them."""

import csv
import math
import shutil
import tempfile
from collections import Counter
from itertools import combinations
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageEnhance

from landrace.data.reading import read_dataset
from landrace.recipes.recipe import DataOptions

PLANTED = 300


def whole_copy(image: Image.Image, rng: Random) -> Image.Image:
    """One to three of: a flip or right angle, a resize, brightness, colour, noise."""

    def noisy(image: Image.Image) -> Image.Image:
        noise = np.random.default_rng(rng.getrandbits(30)).normal(0, 10, np.shape(image))
        return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))

    changes = [
        lambda image: image.transpose(rng.choice(list(Image.Transpose))),
        lambda image: image.resize([round(image.width * rng.uniform(0.5, 1.5))] * 2),
        lambda image: ImageEnhance.Brightness(image).enhance(rng.uniform(0.6, 1.4)),
        lambda image: ImageEnhance.Color(image).enhance(rng.uniform(0.3, 1.8)),
        noisy,
    ]
    for change in rng.sample(changes, rng.randint(1, 3)):
        image = change(image)
    return image


def cropped_copy(image: Image.Image, rng: Random) -> Image.Image:
    """Turned by any angle with black corners, then cropped anywhere to half the area or more."""
    turned = image.rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR)
    side = round(image.width * math.sqrt(rng.uniform(0.5, 1)))
    left, top = (rng.randint(0, image.width - side) for _ in range(2))
    return turned.crop((left, top, left + side, top + side))


def planted_recall(source: Path, change, seed: int = 0) -> float:
    """The share of copies made by `change` that end in their original's group."""
    rng = Random(seed)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(source, f"{scratch}/data", copy_function=shutil.copyfile))
        files = sorted(path for path in root.rglob("*.*") if path.stat().st_size)
        pairs = []
        for number, file in enumerate(rng.sample(files, PLANTED)):
            file.parent.chmod(0o755)
            copy = file.with_name(f"planted{number}.jpg")
            change(Image.open(file).convert("RGB"), rng).save(copy, quality=rng.randint(60, 95))
            pairs.append((str(file), str(copy)))
        group = {s.entry.file: s.group for s in read_dataset(str(root), DataOptions()).samples}
    return sum(group[original] == group[copy] for original, copy in pairs) / PLANTED


def link_quality(data: Path) -> tuple[int, float, float]:
    """Links between images with leaf ids, the share that are right, and the worst chaining."""
    with (data / "plantvillage-leaves.csv").open(encoding="utf-8") as table:
        leaf = {row["path"]: row["leaf"] for row in csv.DictReader(table)}
    dataset = read_dataset(str(data / "plantvillage"), DataOptions())
    known = [[leaf[s.entry.path] for s in same if leaf[s.entry.path]] for same in dataset.copies()]
    links = [a == b for leaves in known for a, b in combinations(leaves, 2)]
    sizes = Counter(sample.label for sample in dataset.samples)
    largest = max(len(same) / sizes[same[0].label] for same in dataset.copies())
    return len(links), sum(links) / len(links), largest
