"""What the parts of `python -m benchmarks.gpu` share: their options and how they report."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path

Record = Callable[..., None]
"""Keeps the figures that it is given by name, at once, so that they outlast a later failure."""


def part_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--toy", action="store_true", help="toy sizes, on the CPU")
    parser.add_argument("--figures", type=Path, help="add JSON lines here instead of printing them")
    return parser


def run_part(measure: Callable[..., None], parser: argparse.ArgumentParser) -> None:
    """Call `measure` with a `Record` and the command's options."""
    options = vars(parser.parse_args())
    file = options.pop("figures")

    def record(**figures: object) -> None:
        if file is None:
            print(json.dumps(figures), flush=True)
        else:
            with file.open("a") as lines:
                lines.write(json.dumps(figures) + "\n")

    measure(record, **options)


def recorded_figures(file: Path) -> dict:
    """All that a part recorded, less a last line that a kill cut short."""
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return {name: value for line in lines for name, value in json.loads(line).items()}
