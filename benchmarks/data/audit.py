"""Time the audit and the 128 px cache on generated images, cold and then warm."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

from benchmarks.common import RESULTS, print_table, remembered
from landrace.cli.live import Terminal
from landrace.data.loading import load_dataset
from landrace.data.synthetic import CLASSES, draw_leaf
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions
from landrace.util.files import require_space

# Each case's classes, images in a class, and image size.
CASES = {
    "15450": (103, 150, (256, 256)),
    "154500": (103, 1500, (256, 256)),
    "12mp": (4, 40, (4000, 3000)),
}


def draw_class(folder: Path, count: int, size: tuple[int, int], number: int) -> None:
    """Drawn leaves under grain, which makes their files as costly to decode as photographs."""
    (folder / f"class{number}").mkdir(parents=True, exist_ok=True)
    grain = np.random.default_rng(number).integers(0, 14, (size[1] + 64, size[0] + 64, 1), np.uint8)
    for index in range(count):
        path, rng = folder / f"class{number}/{index}.jpg", Random(f"{number} {index}")
        if not path.exists() or not path.stat().st_size:
            leaf = draw_leaf(list(CLASSES)[number % 4], rng, 96).resize(
                size, Image.Resampling.BILINEAR
            )
            x, y = rng.randrange(64), rng.randrange(64)
            pixels = np.minimum(leaf, 241) + grain[y : y + size[1], x : x + size[0]]
            Image.fromarray(pixels).save(path, quality=90)


def generate(case: str) -> Path:
    """Draw the case's images, unless an earlier run has."""
    classes, count, size = CASES[case]
    folder = RESULTS / "generated" / case
    folder.mkdir(parents=True, exist_ok=True)
    # The images, the scratch file of features, and the cache.
    require_space(folder, classes * count * (size[0] * size[1] // 3 + 80_000), "This benchmark")
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(draw_class, folder, count, size), range(classes)))
    return folder


def start_once(folder: str) -> None:
    """What a search does before it trains."""
    with Terminal() as terminal:
        dataset = load_dataset(folder, DataOptions(), 0, terminal.progress)
        dataset.cache([Shape(128, 128)], terminal.progress)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps({"peak_bytes": peak, "copies": dataset.summary().copies}))


def measure(case: str) -> list[dict]:
    """A start with an empty cache and then a second start, each in a process of its own."""
    command, starts = [sys.executable, "-m", "benchmarks.data.audit", "--start", generate(case)], []
    with tempfile.TemporaryDirectory(dir=RESULTS) as cache:
        for _ in ("cold", "warm"):
            began = time.monotonic()
            printed = subprocess.check_output(command, env=os.environ | {"LANDRACE_CACHE": cache})
            starts.append(json.loads(printed) | {"seconds": time.monotonic() - began})
    return starts


def main(cases: list[str]) -> None:
    rows = []
    for case in cases:
        cold, warm = remembered(f"audit/{case}", partial(measure, case))
        images = CASES[case][0] * CASES[case][1]
        speed, peak = f"{images / cold['seconds']:.1f}", f"{cold['peak_bytes'] / 1e9:.1f}"
        rows.append([case, speed, peak, f"{warm['seconds']:.1f}", cold["copies"]])
    print_table(
        ["Case", "Images a second", "Peak memory, GB", "Second start, s", "Taken for copies"], rows
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--start", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    start_once(arguments.start) if arguments.start else main(arguments.only)
