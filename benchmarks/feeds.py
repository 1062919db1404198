"""Feed a dataset to the training loop without a driver."""

from landrace.data.cache import Split
from landrace.data.dataset import Dataset
from landrace.train.feed import Feed


def feed_of(dataset: Dataset, split: str, size: int, device) -> Feed:
    part = dataset.rows(split, dataset.classes)
    return Feed(Split(dataset.cache([size])[size], part.rows, part.labels), device)
