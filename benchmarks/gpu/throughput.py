"""One case of landrace's training loop against the stock one, both from scratch."""

import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from torchvision.datasets import ImageFolder

from benchmarks.gpu.host import part_device
from benchmarks.gpu.images import SPLITS
from benchmarks.gpu.part import Record, part_parser, run_part
from benchmarks.training.cases import CASES, scratch_recipe
from benchmarks.training.timing import Loops, epoch_flops, matmul_rate
from landrace.data.cache import Split, in_parallel
from landrace.data.images import resized
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.train.loader import BatchLoader
from landrace.train.loop import Trainer

EPOCHS = 5


def cached_split(images: ImageFolder, side: int, file: Path) -> Split:
    """The stock loop's own files as an image cache, without the audit and its packages."""
    squares = in_parallel(
        lambda row: resized(images[row][0], Shape(side, side)), range(len(images))
    )
    np.save(file, np.stack(list(squares)))
    return Split(file, np.arange(len(images)), np.array(images.targets))


def _toy_copy(data: Path, folder: Path) -> Path:
    """The first few images of each class, so that a toy stays one on real data."""
    for split in SPLITS:
        images = ImageFolder(data / split)
        for number, name in enumerate(images.classes):
            (folder / split / name).mkdir(parents=True)
            for file in [file for file, label in images.samples if label == number][:4]:
                shutil.copyfile(file, folder / split / name / Path(file).name)
    return folder


def measure(record: Record, toy: bool, case: str, data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        _compare(record, toy, case, _toy_copy(data, scratch) if toy else data, scratch)


def _compare(record: Record, toy: bool, case: str, data: Path, scratch: Path) -> None:
    device, recipe = part_device(toy), scratch_recipe(case, EPOCHS, toy)
    folders = {split: ImageFolder(data / split) for split in SPLITS}
    train, validation = folders.values()
    if train.classes != validation.classes:
        raise SystemExit(f"{data}: train and validation must hold the same class folders.")
    if len(train) < 2 * recipe.batch_size:
        raise SystemExit(f"{data}: train must hold at least {2 * recipe.batch_size} images.")
    classes = len(train.classes)
    record(train_images=len(train), validation_images=len(validation), epochs=recipe.epochs)

    @cache
    def splits(side: int) -> list[Split]:
        return [
            cached_split(images, side, scratch / f"{split}-{side}.npy")
            for split, images in folders.items()
        ]

    def ours(recipe: Recipe) -> Trainer:
        loaders = (BatchLoader(split, device) for split in splits(recipe.image_size))
        return Trainer(recipe, classes, *loaders, None)

    # A search fills its cache once for all candidates, so that is not timed.
    splits(recipe.image_size)
    loops, seconds, best_epoch = Loops(ours, data, device), {}, {}
    loaders = loops.best_loaders(recipe)
    record(stock_loader_workers=loaders)
    for name, timing in loops.timings(recipe, loaders):
        seconds[name], best_epoch[name] = timing["seconds"], timing["epoch"]
        figures = {
            "images_per_second": len(train) * recipe.epochs / seconds[name],
            "seconds": seconds[name],
            "best_epoch_seconds": best_epoch[name],
            "val_accuracy": timing["accuracy"],
        }
        record(**{name: figures})
    peak = matmul_rate(device, 256 if toy else 8192)
    flops = epoch_flops(recipe, classes, len(train), len(validation)) / best_epoch["ours"]
    record(
        ratio=seconds["stock"] / seconds["ours"],
        best_epoch_ratio=best_epoch["stock"] / best_epoch["ours"],
        matmul_flops_per_second=peak,
        share_of_matmul_rate=flops / peak,
    )


if __name__ == "__main__":
    parser = part_parser(__doc__)
    parser.add_argument("case", choices=CASES["cuda"])
    parser.add_argument("data", type=Path, help="holds train/ and validation/ class folders")
    run_part(measure, parser)
