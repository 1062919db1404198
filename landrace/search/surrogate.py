"""One Gaussian process over genes and log epoch, which predicts a genome's final score."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.stats import norm, rankdata
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from threadpoolctl import ThreadpoolController

from landrace.recipes.genes import Genome, categories
from landrace.runs.candidate import Candidate
from landrace.search.history import History

Array = NDArray[np.float64]
Results = Sequence[tuple[Candidate[Any], int]]

# Caps on the results used, which keep a proposal's time level however long the search runs.
MAX_TO_PREDICT = 300
MAX_TO_TUNE = 100
_RETUNE_GROWTH = 1.2


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _quietly() -> Iterator[None]:
    # The other cores are training, and small matrices gain nothing from them.
    with _thread_pools().limit(limits=1, user_api="blas"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


class Surrogate:
    """Predicts on the scale of normal quantiles of rank, and not in the score's own units.

    Results from all epochs are ranked together, and the epoch is an input. `length_scale` and
    `spread` are the centre and the log width of the prior on each gene's length scale.
    """

    noise = WhiteKernel(0.02, (1e-4, 2))

    def __init__(self, history: History, length_scale: float, spread: float) -> None:
        self.history, self._length_scale, self._spread = history, length_scale, spread
        self._encoded: dict[Hashable, Array] = {}
        self._tuned: tuple[int, Any] = (0, None)
        self._fitted_to: tuple[int, int] | None = None
        self._process = GaussianProcessRegressor()
        self._noise = 0.0

    def encode(self, genomes: Sequence[Genome]) -> Array:
        """Scales as positions and categories one-hot. An inactive gene is as near to all."""
        columns = []
        for name, gene in self.history.space.genes.items():
            if gene.fixed:
                continue
            at = np.array([gene.position(g[name]) if name in g else np.nan for g in genomes])
            if count := categories(gene):
                chosen = np.floor(at * count)[:, None] == np.arange(count)
                columns.append(np.where(np.isnan(at)[:, None], 1 / count, chosen) * 0.5)
            else:
                columns.append(np.nan_to_num(at, nan=0.5)[:, None])
        return np.hstack([np.empty((len(genomes), 0)), *columns])

    def encode_candidates(self, candidates: Sequence[Candidate[Any]]) -> Array:
        """`encode`, remembered for each candidate."""
        new = [c for c in candidates if c.id not in self._encoded]
        if new:
            rows = self.encode([c.genes for c in new])
            self._encoded.update(zip((c.id for c in new), rows, strict=True))
        return np.array([self._encoded[c.id] for c in candidates])

    def _inputs(self, results: Results) -> Array:
        """Each result's genes, and its log epoch scaled so that the last rung is zero."""
        first, last = self.history.rungs[0], self.history.rungs[-1]
        epochs = np.log([epoch / last for _, epoch in results]) / max(np.log(last / first), 1)
        return np.column_stack([self.encode_candidates([c for c, _ in results]), epochs])

    def _data(self, results: Results, most: int) -> tuple[Array, Array]:
        """Inputs and the normal quantiles of the scores' ranks. A failure ranks last."""
        scores = [c.scores[epoch - 1] if c.epochs >= epoch else -np.inf for c, epoch in results]
        targets = norm.ppf(rankdata(scores) / (len(scores) + 1))
        order = np.argsort(-targets, kind="stable")
        if len(order) > most:
            rest = order[most // 2 :]
            spaced = np.linspace(0, len(rest) - 1, most // 2).astype(int)
            order = np.concatenate([order[: most // 2], rest[spaced]])
        return self._inputs([results[index] for index in order]), targets[order]

    def _kernel(self) -> Any:
        """Tuned on a prefix of the results that depends on their number alone."""
        count = 1
        while (larger := int(count * _RETUNE_GROWTH) + 1) <= len(self.history.results):
            count = larger
        if self._tuned[0] != count:
            inputs, targets = self._data(self.history.results[:count], MAX_TO_TUNE)
            genes = inputs.shape[1] - 1
            scales = [self._length_scale * (genes / 7) ** 0.5] * genes + [1.5]
            prior = ConstantKernel(1.0) * Matern(scales, nu=2.5) + self.noise
            spreads = np.array([1.0, *[self._spread] * len(scales), 1.5])

            def most_probable(loss: Callable[..., Any], centre: Array, bounds: Array) -> Any:
                def with_prior(theta: Array) -> tuple[float, Array]:
                    value, gradient = loss(theta)
                    away = (theta - centre) / spreads
                    return value + away @ away / 2, gradient + away / spreads

                options = {"maxfun": 12, "maxiter": 10}
                found = minimize(with_prior, centre, jac=True, bounds=bounds, options=options)
                return found.x, found.fun

            process = GaussianProcessRegressor(prior, optimizer=most_probable).fit(inputs, targets)
            self._tuned = (count, process.kernel_)
        return self._tuned[1]

    def _in_flight(self) -> Results:
        return [(c, c.running_to) for c in self.history.candidates if c.running_to]

    def _fit(self) -> None:
        """Fit again only if a job has gone out or come back since the last fit."""
        history = self.history
        if self._fitted_to == (len(history.results), history.jobs):
            return
        kernel = self._kernel()
        inputs, targets = self._data(history.results, MAX_TO_PREDICT)
        self._process = GaussianProcessRegressor(kernel, optimizer=None).fit(inputs, targets)
        flying = self._in_flight()
        if flying:
            # Believing the prediction for jobs in flight steers other workers away from them.
            pending = self._inputs(flying)
            believed = np.concatenate([targets, self._process.predict(pending)])
            self._process.fit(np.vstack([inputs, pending]), believed)
        self._noise = kernel.k2.noise_level
        self._fitted_to = (len(history.results), history.jobs)

    def predict(self, encoded: Array) -> tuple[Array, Array]:
        """The mean and the standard deviation, without noise, at the last epoch."""
        with _quietly():
            self._fit()
            final = np.column_stack([encoded, np.zeros(len(encoded))])
            mean, deviation = self._process.predict(final, return_std=True)
        return mean, np.sqrt(np.maximum(deviation**2 - self._noise, 0))
