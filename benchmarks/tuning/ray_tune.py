"""The peer: the PyTorch example under Ray Tune with Optuna's TPE and ASHA, on reused actors."""

import json
import os
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from landrace import Choice, Int
from landrace.execution.ray_start import start_private_ray

BEGAN = time.time()


def suggest(space, trial):
    for name, gene in space.items():
        if any(trial.params.get(other) != value for other, value in gene.when.items()):
            continue
        if isinstance(gene, Choice) and gene.ordered:
            trial.suggest_int(name, 0, len(gene.values) - 1)
        elif isinstance(gene, Choice):
            trial.suggest_categorical(name, gene.values)
        else:
            draw = trial.suggest_int if isinstance(gene, Int) else trial.suggest_float
            draw(name, gene.low, gene.high, log=gene.log)


def main(folder: str, seconds: float, seed: int, epochs: int, out: Path) -> None:
    # As under landrace, Tune spends no time on logs and snapshots of its own.
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", TUNE_GLOBAL_CHECKPOINT_S="1000000")
    with ExitStack() as stack:
        scratch = start_private_ray(stack, 2, 0)
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        sys.path.insert(0, folder)
        from digits import space

        def train(config):
            """ASHA never pauses a trial, so the peer needs no checkpoints."""
            sys.path.insert(0, folder)
            import digits
            import torch

            genes = config | {"batch_size": digits.space["batch_size"].values[config["batch_size"]]}
            torch.manual_seed(hash((seed, config["lr"])) % 2**31)
            model = digits.build(genes)
            optimizer = digits.optimizer_for(model, genes)
            for epoch in range(1, epochs + 1):
                digits.train_one_epoch(model, optimizer, genes)
                loss = digits.validate(model)[0]
                # ASHA would never stop a trial that reports NaN.
                tune.report({"score": -loss if loss < 1e9 else -1e9, "epoch": epoch})

        points = []

        class Record(tune.Callback):
            def on_trial_result(self, iteration, trials, trial, result, **_):
                points.append((time.time() - BEGAN, result["epoch"], result["score"]))

        config = tune.TuneConfig(
            metric="score",
            mode="max",
            search_alg=OptunaSearch(partial(suggest, space), "score", "max", seed=seed),
            scheduler=ASHAScheduler("epoch", max_t=epochs, grace_period=3, reduction_factor=3),
            num_samples=-1,
            max_concurrent_trials=2,
            time_budget_s=seconds - (time.time() - BEGAN),
            reuse_actors=True,
        )
        run = tune.RunConfig(storage_path=scratch, verbose=0, callbacks=[Record()])
        tune.Tuner(train, tune_config=config, run_config=run).fit()
    out.write_text(json.dumps(points))


if __name__ == "__main__":
    folder, seconds, seed, epochs, out = sys.argv[1:]
    main(folder, float(seconds), int(seed), int(epochs), Path(out))
