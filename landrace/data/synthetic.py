"""Draw synthetic leaves, for the demo and the tests: python -m landrace.data.synthetic FOLDER."""

import math
import sys
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

# Each class's lesions: colour, how many, and their radius as a share of the leaf's length.
CLASSES = {
    "synthetic healthy": ((0, 0, 0), 0, 0.0),
    "synthetic rust": ((205, 115, 30), 22, 0.035),
    "synthetic blight": ((75, 50, 30), 4, 0.12),
    "synthetic mildew": ((220, 225, 210), 8, 0.07),
}


def draw_leaf(label: str, rng: Random, side: int = 96) -> Image.Image:
    def near(colour: tuple[int, ...], spread: int) -> tuple[int, ...]:
        return tuple(channel + rng.randint(-spread, spread) for channel in colour)

    soil = np.random.default_rng(rng.getrandbits(32)).normal(0, 16, (14, 14, 1))
    ground = (soil + near((120, 100, 80), 25)).clip(0, 255).astype(np.uint8)
    image = Image.fromarray(ground).resize((2 * side, 2 * side), Image.Resampling.BICUBIC)
    pen, angle = ImageDraw.Draw(image), rng.uniform(0, math.tau)
    length, breadth = side * rng.uniform(0.7, 0.95), rng.uniform(0.45, 0.7)
    centre_x, centre_y = (side * rng.uniform(0.85, 1.15) for _ in range(2))

    def at(along: float, across: float) -> tuple[float, float]:
        """Both run from -1 to 1 over the leaf."""
        x, y = along * length, across * breadth * length * (1 - along**2)
        cos, sin = math.cos(angle), math.sin(angle)
        return centre_x + x * cos - y * sin, centre_y + x * sin + y * cos

    green = near((70, 135, 55), 22)
    steps = np.linspace(-1, 1, 24).tolist()
    pen.polygon([at(s, 1) for s in steps] + [at(s, -1) for s in reversed(steps)], green)
    vein = tuple(channel + 35 for channel in green)
    pen.line([at(-1, 0), at(1, 0)], vein, 2)
    for along in (rng.uniform(-0.8, 0.6) for _ in range(8)):
        pen.line([at(along, 0), at(along + 0.25, rng.choice((-0.9, 0.9)))], vein)
    colour, count, radius = CLASSES[label]
    for _ in range(round(count * rng.uniform(0.4, 1.3))):
        spot = at(rng.uniform(-0.75, 0.75), rng.uniform(-0.75, 0.75))
        pen.circle(spot, length * radius * rng.uniform(0.6, 1.3), near(colour, 20))
    return image.filter(ImageFilter.GaussianBlur(0.8)).reduce(2)


def draw_dataset(folder: Path, per_class: int = 100, side: int = 96, seed: int = 0) -> None:
    """Write a folder for each class. The same seed draws the same leaves."""
    for label in CLASSES:
        (folder / label).mkdir(parents=True, exist_ok=True)
        for number in range(per_class):
            leaf = draw_leaf(label, Random(f"{seed} {label} {number}"), side)
            leaf.save(folder / label / f"{label.split()[1]}{number:03d}.jpg", quality=92)


if __name__ == "__main__":
    draw_dataset(Path(sys.argv[1]))
    print(f"Drew synthetic leaves in {sys.argv[1]}. Scores on them say nothing about real crops.")
