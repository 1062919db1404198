"""The stock search: the stock loop under Ray Tune, with OptunaSearch and ASHAScheduler.

Ray is imported only after the pool has started, which keeps it on loopback.
"""

import os
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.training.stock import StockLoop
from landrace.config import Operation
from landrace.execution.pool import LocalPool
from landrace.models.weights import find_weights
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.recipe import Recipe
from landrace.train.device import best_device
from landrace.util.machine import cores

# As in the Ray Tune tutorial of PyTorch's documentation.
ASHA = {"max_t": 10, "grace_period": 1, "reduction_factor": 2}
NETWORKS = {
    "resnet18": ResNetSpec(),
    "resnet50": ResNetSpec(block="bottleneck", depths=(3, 4, 6, 3)),
}


def _space(pretrained: bool) -> dict:
    from ray import tune

    depths = {f"depth{stage}": tune.randint(1, 4) for stage in range(4)}
    return ({"network": tune.choice(list(NETWORKS))} if pretrained else depths) | {
        "batch_size": tune.choice([16, 32, 64]),
        "optimizer": tune.choice(["adamw", "sgd"]),
        "learning_rate": tune.loguniform(1e-4, 1e-2),
        "image_size": tune.choice([64, 96, 128, 160, 192]),
    }


def _recipe(config: dict, seed: int) -> Recipe:
    depths = tuple(value for name, value in sorted(config.items()) if name.startswith("depth"))
    sgd = config["optimizer"] == "sgd"
    return Recipe(
        ResNetSpec(depths=depths) if depths else NETWORKS[config["network"]],
        pretrained=not depths,
        epochs=ASHA["max_t"],
        learning_rate=config["learning_rate"] * (20 if sgd else 1),
        weight_decay=1e-4 if sgd else 0.01,
        augmentation=0.3,
        seed=seed,
        **{name: config[name] for name in ("batch_size", "optimizer", "image_size")},
    )


def stock_search(data: Path, seconds: float, seed: int, pretrained: bool) -> dict:
    """Every epoch's validation accuracy, and when it came."""
    began, curve = time.monotonic(), []
    weights = {spec: find_weights(spec.weights) for spec in NETWORKS.values() if pretrained}

    def train(config: dict) -> None:
        from ray import tune

        recipe, device = _recipe(config, seed), best_device()
        loaders = cores() // 2 if device.type == "cuda" else 0
        loop = StockLoop(recipe, data, weights.get(recipe.network), device, loaders)
        for _ in range(recipe.epochs):
            tune.report(vars(loop.run_epoch()))

    with ExitStack() as stack:
        # landrace's own start of Ray, which stays on loopback, and its share of the cores.
        pool = LocalPool(stack, Operation())
        pool.start()
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        class Watcher(tune.Callback):
            def on_trial_result(self, iteration, trials, trial, result, **info):
                curve.append((time.monotonic() - began, result["val_accuracy"]))

        os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"
        results = tune.Tuner(
            tune.with_resources(train, tune.PlacementGroupFactory([pool.bundle])),
            param_space=_space(pretrained),
            tune_config=tune.TuneConfig(
                metric="val_accuracy",
                mode="max",
                search_alg=OptunaSearch(seed=seed),
                scheduler=ASHAScheduler(**ASHA),
                num_samples=-1,
                max_concurrent_trials=pool.workers,
                time_budget_s=seconds - (time.monotonic() - began),
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=pool.scratch, verbose=0, callbacks=[Watcher()]),
        ).fit()
    if results.errors:
        raise results.errors[0]
    return {"curve": curve, "candidates": len(results)}
