"""How many of its own test images, and of other pictures, an exported model calls unfamiliar."""

import argparse
import io
import tempfile
from collections.abc import Callable
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageEnhance

import landrace
from benchmarks.common import data_folder, print_table
from landrace.deploy.model import image_files

COLOURS = [
    (0, 0, 0),
    (255, 255, 255),
    (128, 128, 128),
    (230, 230, 230),
    (40, 120, 40),
    (90, 70, 40),
]
CHANGES: list[Callable[[Image.Image], Image.Image]] = [
    lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    lambda image: image.resize((image.width * 2 // 3, image.height * 2 // 3)),
    lambda image: Image.fromarray((np.asarray(image) * [1.08, 1, 0.88]).clip(0, 255).astype("u1")),
]


def saved(image: Image.Image) -> io.BytesIO:
    image.save(file := io.BytesIO(), "JPEG", quality=90)
    return file


def frames() -> list[io.BytesIO]:
    rng = np.random.default_rng(1)
    noise = [rng.integers(256, size=(side, side, 3)) for side in (8, 32, 128, 256, 512) * 2]
    noise += [rng.normal(mean, spread, (256, 256, 3)) for mean in (10, 120) for spread in (5, 40)]
    blank = [Image.new("RGB", (256, 256), colour) for colour in COLOURS]
    return list(map(saved, blank + [Image.fromarray(n.clip(0, 255).astype("u1")) for n in noise]))


def sample(folder: Path, most: int) -> list[str]:
    files = image_files([folder])[0]
    return Random(1).sample(files, min(most, len(files)))


def main(data: Path, other: Path, models: list[str], own_images: int) -> None:
    own, rows = sample(data / "test", own_images), []
    for name in models:
        pictures = {
            "Own test images": own,
            "Dimmer, softer or warmer": [
                saved(CHANGES[n % 3](Image.open(file).convert("RGB")))
                for n, file in enumerate(own[:90])
            ],
            "The other task": sample(other / "test", 100),
            "Beans": sample(data_folder() / "beans/test", 128),
            "Blank or noise": frames(),
        }
        run, _, family = name.partition(":")
        with tempfile.TemporaryDirectory() as folder:
            landrace.open_run(run).export(folder, family=family or None)
            model = landrace.load_model(folder)
            shares = [
                np.mean([not a.familiar for a in model.read(each)]) for each in pictures.values()
            ]
        rows.append([family or "winner", *(f"{share:.1%}" for share in shares)])
    print_table([data.name, *pictures], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="RUN[:FAMILY]")
    parser.add_argument("--data", type=Path, required=True, help="with a folder `test`")
    parser.add_argument("--other", type=Path, required=True, help="another task, likewise")
    parser.add_argument("--own-images", type=int, default=500)
    main(**vars(parser.parse_args()))
