"""Small images for many epochs against large ones for few, on images held out from beans.

No test image is trained on or scored, so defaults may be chosen by this.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import product
from time import process_time

import numpy as np
import torch

from benchmarks.common import in_a_new_process, print_table, remembered
from benchmarks.loaders import beans, trainer_on
from landrace.data.dataset import Dataset
from landrace.metrics.calibration import fit_temperature
from landrace.metrics.scores import validation_scores
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.recipe import Recipe
from landrace.train.device import keep_freed_memory
from landrace.train.loop import logits_of
from landrace.util.machine import cores

HELD_OUT_GROUPS = 300
_BOTTLENECK = Recipe(
    ResNetSpec(block="bottleneck", depths=(3, 4, 2, 1)),
    frozen_stages=3,
    batch_size=16,
    learning_rate=3e-3,
    weight_decay=0.05,
    augmentation=0.3,
)
RECIPES = {
    "128px-7": replace(_BOTTLENECK, image_size=128, epochs=7),
    "128px-16": replace(_BOTTLENECK, image_size=128, epochs=16),
    "192px-4": replace(_BOTTLENECK, image_size=192, epochs=4),
}
ARMS = list(RECIPES)


def drawn(seed: int) -> Dataset:
    """Beans, with some training groups moved to the validation split."""
    whole = beans()
    groups = sorted({sample.group for sample in whole.part("train")})
    moved = set(np.random.default_rng(seed).choice(groups, HELD_OUT_GROUPS, replace=False))
    samples = [
        replace(s, split="validation") if s.split == "train" and s.group in moved else s
        for s in whole.samples
    ]
    return replace(whole, samples=samples)


def _ours(dataset: Dataset, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    trainer = trainer_on(dataset, recipe)
    held_out = trainer.validation
    for _ in range(recipe.epochs):
        trainer.run_epoch()
    return held_out.labels.numpy(), logits_of(trainer.net, held_out, 16, trainer.step.dtype)


def measure(arm: str, seed: int) -> dict:
    """Train one arm on one thread, and score it on the seed's held-out images."""
    torch.set_num_threads(1)
    keep_freed_memory()
    dataset, began = drawn(seed), process_time()
    labels, logits = _ours(dataset, replace(RECIPES[arm], seed=seed))
    scores = validation_scores(labels, logits / fit_temperature(labels, logits))
    return scores | {"seconds": process_time() - began}


def result(arm: str, seed: int) -> dict:
    return remembered(f"held-out/{arm}-{seed}", partial(in_a_new_process, measure, arm, seed))


def main(arms: list[str], seeds: list[int]) -> None:
    with ThreadPoolExecutor(cores()) as pool:
        runs = {key: pool.submit(result, *key) for key in product(arms, seeds)}
    rows = []
    for arm in arms:
        accuracy, loss, seconds = (
            np.mean([runs[arm, seed].result()[name] for seed in seeds])
            for name in ("val_accuracy", "val_loss", "seconds")
        )
        rows.append([arm, f"{accuracy:.3f}", f"{loss:.3f}", f"{seconds:.0f}"])
    print_table(["Recipe", "Accuracy", "Log loss", "CPU seconds"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=ARMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3])
    main(**vars(parser.parse_args()))
