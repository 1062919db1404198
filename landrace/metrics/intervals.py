"""How far scores can be trusted: intervals, and a paired test of two models."""

import numpy as np

from landrace.metrics.scores import Array, Grades, confusion_matrix, headline

RESAMPLES = 2000


def intervals(
    labels: Array, predicted: Array, groups: Array, classes: int, grades: Grades = None
) -> dict[str, list[float]]:
    """95% intervals from resampling whole groups, since one leaf's photographs are one sample."""
    from scipy.stats import binomtest

    group = np.unique(groups, return_inverse=True)[1]
    count, rng, samples = group.max() + 1, np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        times = np.bincount(rng.integers(count, size=count), minlength=count)[group]
        samples.append(headline(confusion_matrix(labels, predicted, classes, times), grades))
    found = {}
    for name in samples[0]:
        low, high = np.quantile([sample[name] for sample in samples], [0.025, 0.975]).tolist()
        if high - low < 1e-9 and name != "mean_error" and low >= 0:
            # When all groups score alike, resampling would claim certainty.
            exact = binomtest(round(low * count), count).proportion_ci()
            low, high = min(low, float(exact.low)), max(high, float(exact.high))
        found[name] = [low, high]
    return found


def paired_p_value(correct_a: Array, correct_b: Array, groups: Array) -> float:
    """A two-sided test of equal accuracy, which swaps the two models within whole groups."""
    group = np.unique(groups, return_inverse=True)[1]
    leads = np.bincount(group, correct_a.astype(float) - correct_b)
    leads = leads[leads != 0]
    rng = np.random.default_rng(0)
    swapped = np.array([rng.choice([-1, 1], len(leads)) @ leads for _ in range(5 * RESAMPLES)])
    return float((1 + (np.abs(swapped) >= abs(leads.sum())).sum()) / (1 + len(swapped)))
