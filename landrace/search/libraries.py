"""Strategies that other libraries provide: Optuna's TPE and Nevergrad's differential evolution.

Both are rebuilt from the history at each proposal, and are told ranks rather than scores.
"""

from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np

from landrace.recipes.genes import Choice, Genome, categories
from landrace.search.history import Proposal
from landrace.search.strategy import Admits, Strategy

_TRIES = 12


class Tpe(Strategy):
    """Optuna's tree-structured Parzen estimator, with successive halving."""

    def proposals(self, admits: Admits, rng: Random) -> Iterator[Proposal]:
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        space = self.history.space
        shapes: dict[str, Any] = {
            name: CategoricalDistribution([gene.position(value) for value in gene.values])
            if isinstance(gene, Choice) and categories(gene)
            else FloatDistribution(0, 1)
            for name, gene in space.genes.items()
        }
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=rng.getrandbits(31)))
        for rank, candidate in enumerate(self.ranked(200)):
            params = {
                name: min(max(space.genes[name].position(value), 0), 1)
                for name, value in candidate.genes.items()
                if name in space.genes
            }
            active = {name: shapes[name] for name in params}
            study.add_trial(optuna.create_trial(params=params, distributions=active, value=rank))
        for _ in range(_TRIES):
            trial, genome = study.ask(), Genome()
            for name, gene in space.genes.items():
                if not space.is_active(name, genome):
                    continue
                if categories(gene):
                    genome[name] = gene.value(trial.suggest_categorical(name, shapes[name].choices))
                else:
                    genome[name] = gene.value(trial.suggest_float(name, 0, 1))
            yield Proposal(space.nearest(genome))


class Nevergrad(Strategy):
    """Nevergrad's two-point differential evolution, with successive halving."""

    def proposals(self, admits: Admits, rng: Random) -> Iterator[Proposal]:
        import nevergrad

        space, population = self.history.space, 12
        shape = nevergrad.p.Array(shape=(len(space.genes),), lower=0.0, upper=1.0)
        shape.random_state = np.random.RandomState(rng.getrandbits(31))
        evolution = nevergrad.optimizers.DifferentialEvolution(
            crossover="twopoints", popsize=population
        )
        optimizer = evolution(shape)
        ranks = list(enumerate(self.ranked(2 * population)))
        # Nevergrad breeds in the order told, so a shuffle gives each member its turn.
        for rank, candidate in rng.sample(ranks, len(ranks)):
            positions = np.clip(space.positions(candidate.genes), 0, 1)
            optimizer.tell(shape.spawn_child(new_value=positions), rank)
        for _ in range(_TRIES):
            yield Proposal(space.decode(optimizer.ask().value.tolist()))
