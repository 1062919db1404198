"""landrace's Study and the other optimizers. Each runs on a task until the task stops it.

Each imports its own library, so that one can run where the others are not installed.
"""

import datetime
import itertools
import random
import tempfile
from functools import partial
from random import Random

import numpy as np

from benchmarks.strategy.quick_trees import quick_trees
from landrace.recipes.genes import Choice, Int
from landrace.search.space import Space
from landrace.search.study import Study

# landrace's own first rung. At their default of one epoch, Optuna and Syne Tune do much worse.
FIRST_RUNG = 2


def run_study(task, seed, **options):
    study = Study(
        task.space,
        max_epochs=task.max_epochs,
        budget_epochs=task.budget,
        seed=seed,
        feasible=task.feasible,
        **options,
    )
    while job := study.ask():
        study.tell(job, task.train(job.genes, job.stop_epoch)[job.start_epoch :])


def run_random(task, seed):
    rng, space = Random(seed), Space(task.space)
    while True:
        task.train(space.sample(rng), task.max_epochs)


def run_genetic(task, seed, population=10):
    """Generations with tournaments, one-point crossover, mutation and one elite, in DEAP."""
    from deap import tools

    random.seed(seed)
    space, genes = Space(task.space), len(task.space)

    def scored(positions):
        return task.train(space.decode(positions), task.max_epochs)[-1], positions

    people = [scored([random.random() for _ in range(genes)]) for _ in range(population)]
    while True:
        children = [max(people)]
        while len(children) < population:
            first, second = (list(max(tools.selRandom(people, 3))[1]) for _ in range(2))
            child = tools.cxOnePoint(first, second)[0]
            child = [random.random() if random.random() < 1 / genes else p for p in child]
            if child not in (positions for _, positions in people):
                children.append(scored(child))
        people = children


def run_optuna(task, seed):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def objective(trial):
        genes = {}
        for name, gene in task.space.items():
            if isinstance(gene, Choice):
                genes[name] = trial.suggest_categorical(name, gene.values)
            else:
                suggest = trial.suggest_int if isinstance(gene, Int) else trial.suggest_float
                genes[name] = suggest(name, gene.low, gene.high, log=gene.log)
        for epoch in range(1, task.max_epochs + 1):
            score = task.train(genes, epoch)[-1]
            trial.report(score, epoch)
            if epoch < task.max_epochs and trial.should_prune():
                raise optuna.TrialPruned
        return score

    pruner = optuna.pruners.HyperbandPruner(min(FIRST_RUNG, task.max_epochs), task.max_epochs)
    optuna.create_study(
        study_name=f"seed {seed}",
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=pruner if task.max_epochs > 1 else optuna.pruners.NopPruner(),
    ).optimize(objective)


def run_dehb(task, seed):
    import ConfigSpace
    from dehb import DEHB

    space = ConfigSpace.ConfigurationSpace(seed=seed)
    for name, gene in task.space.items():
        if isinstance(gene, Choice):
            space.add(ConfigSpace.Categorical(name, gene.values))
        else:
            kind = ConfigSpace.Integer if isinstance(gene, Int) else ConfigSpace.Float
            space.add(kind(name, (gene.low, gene.high), log=gene.log))
    # At a least fidelity of 2 it would lose a rung. Without epochs it runs as plain DE.
    fidelities = (1.9, task.max_epochs) if task.max_epochs > 1 else (0.3, 1)
    with tempfile.TemporaryDirectory() as logs:
        optimizer = DEHB(
            cs=space,
            dimensions=len(task.space),
            min_fidelity=fidelities[0],
            max_fidelity=fidelities[1],
            n_workers=1,
            seed=seed,
            output_path=logs,
            save_freq="end",
            log_level="ERROR",
        )
        while True:
            job = optimizer.ask()
            score = task.train(dict(job["config"]), max(1, round(job["fidelity"])))[-1]
            optimizer.tell(job, {"fitness": -score, "cost": job["fidelity"]})


def _run_syne_tune(task, seed, with_epochs, without_epochs):
    from syne_tune import config_space
    from syne_tune.backend.trial_status import Trial
    from syne_tune.optimizer import baselines

    def domain(gene):
        if isinstance(gene, Choice):
            return config_space.choice(list(gene.values))
        kind = "randint" if isinstance(gene, Int) else "uniform"
        return getattr(config_space, "log" * gene.log + kind)(gene.low, gene.high)

    np.random.seed(seed)
    space = {name: domain(gene) for name, gene in task.space.items()}
    # The score is given as an error, so that every scheduler runs in its default direction.
    options = {"metric": "error", "random_seed": seed}
    if task.max_epochs > 1:
        options |= {"time_attr": "epoch", "max_t": task.max_epochs, "grace_period": FIRST_RUNG}
    scheduler = getattr(baselines, with_epochs if task.max_epochs > 1 else without_epochs)
    scheduler = scheduler(space, **options)
    for number in itertools.count():
        trial = Trial(number, scheduler.suggest().config, datetime.datetime.now())
        scheduler.on_trial_add(trial)
        for epoch in range(1, task.max_epochs + 1):
            result = {"error": 100 - task.train(trial.config, epoch)[-1], "epoch": epoch}
            if epoch == task.max_epochs:
                scheduler.on_trial_complete(trial, result)
            elif scheduler.on_trial_result(trial, result) == "STOP":
                scheduler.on_trial_remove(trial)
                break


def run_asha(task, seed):
    """Syne Tune's ASHA, which is random search on a task without epochs."""
    if task.max_epochs == 1:
        run_random(task, seed)
    _run_syne_tune(task, seed, "ASHA", None)


def run_stock_syne_tune(task, seed):
    """Syne Tune's ASHA-CQR as it ships, without `quick_trees`."""
    _run_syne_tune(task, seed, "ASHACQR", "CQR")


def run_syne_tune(task, seed):
    with quick_trees(all(isinstance(gene, Choice) for gene in task.space.values())):
        run_stock_syne_tune(task, seed)


def run_nevergrad(task, seed):
    import nevergrad

    def parameter(gene):
        if isinstance(gene, Choice):
            return nevergrad.p.Choice(gene.values)
        scalar = (nevergrad.p.Log if gene.log else nevergrad.p.Scalar)(
            lower=gene.low, upper=gene.high
        )
        return scalar.set_integer_casting() if isinstance(gene, Int) else scalar

    np.random.seed(seed)
    space = nevergrad.p.Dict(**{name: parameter(gene) for name, gene in task.space.items()})
    space.random_state.seed(seed)
    optimizer = nevergrad.optimizers.NgIohTuned(space, budget=task.budget // task.max_epochs)
    for _ in range(10_000):
        candidate = optimizer.ask()
        optimizer.tell(candidate, -task.train(candidate.value, task.max_epochs)[-1])


OPTIMIZERS = {
    "landrace": run_study,
    "random": run_random,
    "asha-stopping": run_asha,
    "asha-pausing": partial(run_study, strategy="random"),
    "genetic": run_genetic,
    "optuna": run_optuna,
    "dehb": run_dehb,
    "nevergrad": run_nevergrad,
    "syne-tune": run_syne_tune,
}
