"""Learn how long a genome's epochs take from the jobs that have come back."""

import math

import numpy as np
from numpy.typing import NDArray

from landrace.recipes.genes import Genome, categories, genome_key
from landrace.runs.candidate import Population
from landrace.search.space import Space

_SHRINKAGE, _RECENT_CANDIDATES, _LEAST_SECONDS = 0.3, 300, 1e-4


class CostModel:
    """A ridge regression of log seconds on the genes, for a genome that has not yet run."""

    def __init__(self, space: Space, population: Population) -> None:
        self._space, self._population = space, population
        self._results = 0
        self._measured: dict[object, float] = {}
        self._features: dict[object, NDArray[np.float64]] = {}
        self._weights: NDArray[np.float64] | None = None
        self._slowest = 0.0

    def _encode(self, genome: Genome) -> NDArray[np.float64]:
        features = [1.0]
        for gene, at in zip(self._space.genes.values(), self._space.positions(genome), strict=True):
            count = categories(gene)
            features += [float(int(at * count) == n) for n in range(count)] or [at - 0.5]
        return np.array(features)

    def _learn(self) -> None:
        results = self._population.results
        if len(results) == self._results:
            return
        for candidate, _ in results[self._results :]:
            if candidate.has_score:
                key = genome_key(candidate.genes)
                self._measured[key] = max(candidate.seconds / candidate.epochs, _LEAST_SECONDS)
                self._features[key] = self._encode(candidate.genes)
                self._slowest = max(self._slowest, self._measured[key])
        self._results = len(results)
        if recent := list(self._measured)[-_RECENT_CANDIDATES:]:
            inputs = np.array([self._features[key] for key in recent])
            targets = np.log([self._measured[key] for key in recent])
            penalty = np.diag([1e-9] + [_SHRINKAGE] * (inputs.shape[1] - 1))
            self._weights = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ targets)

    def epoch_seconds(self, genome: Genome) -> float:
        """Next to nothing until a job has come back."""
        self._learn()
        if self._weights is None:
            return _LEAST_SECONDS
        measured = self._measured.get(genome_key(genome))
        return measured or math.exp(self._weights @ self._encode(genome))

    def slowest_epoch(self) -> float:
        self._learn()
        return self._slowest
