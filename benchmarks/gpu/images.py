"""Draw about as many leaves as beans has, at its image size, in train and validation folders."""

from pathlib import Path

from benchmarks.gpu.part import Record, part_parser, run_part
from landrace.data.synthetic import CLASSES, draw_dataset

SPLITS = ("train", "validation")
PER_CLASS, TOY_PER_CLASS = (256, 32), (2, 1)


def image_counts(toy: bool) -> list[int]:
    """Of the training and the validation split."""
    return [count * len(CLASSES) for count in (TOY_PER_CLASS if toy else PER_CLASS)]


def draw(record: Record, toy: bool, folder: Path) -> None:
    side, counts = 32 if toy else 192, dict(zip(SPLITS, image_counts(toy), strict=True))
    for seed, (split, count) in enumerate(counts.items()):
        draw_dataset(folder / split, count // len(CLASSES), side, seed)
    record(side=side, **counts)


if __name__ == "__main__":
    parser = part_parser(__doc__)
    parser.add_argument("folder", type=Path)
    run_part(draw, parser)
