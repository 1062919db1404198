"""Feed a dataset to the training loop without a driver."""

import numpy as np

from landrace.data.cache import Split
from landrace.train.feed import Feed


def feed_of(dataset, split, size, device, resident=None) -> Feed:
    samples, classes = dataset.samples, dataset.classes
    rows = np.array([row for row, sample in enumerate(samples) if sample.split == split])
    labels = np.array([classes.index(samples[row].label) for row in rows])
    return Feed(Split(dataset.cache([size])[size], rows, labels), device, resident)
