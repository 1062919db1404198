"""The best single backbone recipe that the tuning tasks gave, in landrace's own loop."""

import time
from dataclasses import replace

import torch

from benchmarks.loaders import loader_of, trainer_on
from landrace.data.dataset import Dataset
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.portfolio import CONVNEXT_TINY
from landrace.recipes.recipe import Recipe
from landrace.train.device import keep_freed_memory
from landrace.train.loop import logits_of

RECIPE = Recipe(
    BackboneSpec(CONVNEXT_TINY, kept_blocks=15, trained_blocks=12, head_depths=(12, 15)),
    image_size=224,
    batch_size=16,
    learning_rate=4e-4,
    layer_decay=0.95,
    max_gradient_norm=1.0,
    augmentation=0.01,
)
_TRIAL_STEPS = 12


def _epoch_seconds(dataset: Dataset, recipe: Recipe) -> float:
    """From a few steps on a small part of the data, after as many to warm up."""
    train, count = dataset.part("train"), _TRIAL_STEPS * recipe.batch_size
    some = train[:: max(1, len(train) // count)]
    trainer = trainer_on(replace(dataset, samples=some + dataset.part("validation")), recipe)
    trainer.train_epoch(0)
    began = time.monotonic()
    trainer.train_epoch(1)
    return (time.monotonic() - began) * len(train) / len(some)


def fixed_recipe(dataset: Dataset, seconds: float, seed: int) -> dict:
    """On all cores, for the number of epochs that comes nearest to filling the time.

    Neither finding that number nor testing counts against the time.
    """
    keep_freed_memory()
    recipe = replace(RECIPE, seed=seed, aspect_ratio=dataset.summary().aspect_ratio)
    epoch, began = _epoch_seconds(dataset, recipe), time.monotonic()
    trainer = trainer_on(dataset, recipe)
    epochs = max(1, round((seconds - (time.monotonic() - began)) / epoch))
    trainer.recipe = replace(recipe, epochs=epochs)
    for number in range(epochs):
        trainer.train_epoch(number)
    test = loader_of(dataset, "test", recipe.image_shape, trainer.train.device)
    logits = logits_of(trainer.net, test, recipe.batch_size, torch.float32)
    correct = logits.argmax(1) == test.labels.numpy()
    return {"correct": correct.tolist(), "seconds": time.monotonic() - began, "epochs": epochs}
