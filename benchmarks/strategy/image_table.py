"""Record a table of real trainings on photographs, and replay the strategies on it."""

import argparse
import csv
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import chain, groupby, product
from multiprocessing import get_context
from pathlib import Path
from time import process_time

import numpy as np

from benchmarks.common import print_table, remembered
from benchmarks.strategy.peers import OPTIMIZERS
from benchmarks.strategy.replay import in_their_seconds, padded, play, with_interval
from benchmarks.strategy.tasks import CurveTask
from landrace.recipes.genes import Choice, Int

SEEDS, EPOCHS = 50, 3
PEERS = ("random", "asha-pausing", "optuna")
TABLE = Path(__file__).with_suffix(".csv")
SPACE = {
    "optimizer": Choice("adamw", "sgd", "rmsprop"),
    "rate_step": Int(0, 5),
    "batch_step": Int(0, 2),
    "depth3": Int(1, 3),
    "width_step": Int(0, 1),
}


def _name(genes: dict) -> str:
    return "-".join(str(genes[name]) for name in SPACE)


def _all_genes() -> list[dict]:
    values = (
        g.values if isinstance(g, Choice) else range(g.low, g.high + 1) for g in SPACE.values()
    )
    return [dict(zip(SPACE, each, strict=True)) for each in product(*values)]


@cache
def _loaders(data: Path, shape):
    import torch

    from benchmarks.loaders import loader_of
    from landrace.data.loading import load_dataset
    from landrace.recipes.recipe import DataOptions
    from landrace.train.device import keep_freed_memory

    keep_freed_memory()
    torch.set_num_threads(1)
    dataset, cpu = load_dataset(str(data), DataOptions()), torch.device("cpu")
    return len(dataset.classes), *(
        loader_of(dataset, s, shape, cpu) for s in ("train", "validation")
    )


def _train(data: Path, genes: dict) -> list[list[float]]:
    """The rates run over a search's own range for each optimizer."""
    from landrace.models.weights import find_weights
    from landrace.recipes.families.resnet import ResNetSpec
    from landrace.recipes.genome import GENES
    from landrace.recipes.recipe import Recipe
    from landrace.train.views import ViewsTrainer

    rates = GENES["sgd_learning_rate" if genes["optimizer"] == "sgd" else "learning_rate"]
    recipe = Recipe(
        ResNetSpec(depths=(2, 2, genes["depth3"], 1), max_width=128 << genes["width_step"]),
        frozen_stages=3,
        image_size=128,
        epochs=EPOCHS,
        batch_size=16 << genes["batch_step"],
        optimizer=genes["optimizer"],
        learning_rate=rates.value(genes["rate_step"] / 5),
        weight_decay=5e-4,
        augmentation=0,
        views=2,
        crop=0.72,
    )
    weights = find_weights(recipe.network.weights)
    trainer = ViewsTrainer(recipe, *_loaders(data, recipe.image_shape), weights)
    trainer.prepare(fresh=True)
    epochs = []
    for _ in range(EPOCHS):
        began, epoch = process_time(), trainer.run_epoch()
        epochs.append([process_time() - began, epoch.val_accuracy, epoch.val_loss])
    return epochs


def _rows_of(data: Path, genes: dict) -> list[list]:
    epochs = remembered(f"image-table/{data.name}/{_name(genes)}", partial(_train, data, genes))
    return [[*genes.values(), n, *np.round(figures, 4)] for n, figures in enumerate(epochs, 1)]


def record(data: Path, workers: int) -> None:
    """Train the whole grid, and write it over the table."""
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        trainings = list(pool.map(partial(_rows_of, data.absolute()), _all_genes()))
    with TABLE.open("w", newline="") as file:
        header = [*SPACE, "epoch", "cpu_seconds", "val_accuracy", "val_loss"]
        csv.writer(file, lineterminator="\n").writerows(chain([header], *trainings))


@cache
def _table() -> dict[str, np.ndarray]:
    """For each training, columns of its seconds so far and its validation accuracy."""
    curves = {}
    for name, rows in groupby(csv.DictReader(TABLE.read_text().splitlines()), _name):
        curve = np.array([[row["cpu_seconds"], row["val_accuracy"]] for row in rows], float)
        curves[name] = np.column_stack([curve[:, 0].cumsum(), curve[:, 1]])
    return curves


class ImageTable(CurveTask):
    """A full grid of ResNets on shared frozen stages, so that any proposal can be looked up."""

    space, max_epochs, budget = SPACE, EPOCHS, 20 * EPOCHS

    def __init__(self) -> None:
        finals = [_table()[_name(genes)][-1, 1] for genes in _all_genes()]
        super().__init__(max(finals), float(np.median(finals)), self.budget)

    def curve(self, genes) -> np.ndarray:
        return _table()[_name(genes)]


def _runs(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Regret and seconds spent after each epoch, by seed, as for one task."""
    runs = [play(OPTIMIZERS[name], ImageTable(), seed) for seed in range(SEEDS)]
    curves = ([run["regrets"] for run in runs], [np.cumsum(run["seconds"]) for run in runs])
    regrets, seconds = (np.array([[padded(c, ImageTable.budget) for c in own]]) for own in curves)
    return regrets, seconds


def main(data: Path | None, workers: int) -> None:
    if data:
        record(data, workers)
    task, ours, rows = ImageTable(), _runs("landrace"), []
    print(
        f"{len(_table())} trainings. The top is {task.top:.3f}, and the median {task.median:.3f}."
    )
    for name, (regrets, seconds) in {"landrace": ours, **{n: _runs(n) for n in PEERS}}.items():
        row = [name, " / ".join(f"{regrets[..., EPOCHS * n - 1].mean():.2f}" for n in (5, 10, 20))]
        timed = in_their_seconds(*ours, seconds[..., -1].mean(1))
        speed_ups = [with_interval(ours[0], regrets), with_interval(timed, regrets)]
        rows.append(row + (speed_ups if name in PEERS else ["", ""]))
    print_table(["Optimizer", "Regret after 5 / 10 / 20", "Speed-up, epochs", "In seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="record the table afresh on these images")
    parser.add_argument("--workers", type=int, default=2)
    main(**vars(parser.parse_args()))
