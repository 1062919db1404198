"""Accuracy against the share of images that a model answers, as a table and in sentences."""

import math
from collections.abc import Iterator, Mapping
from typing import Any


def _least(confidence: float) -> str:
    """Rounded down, so that it admits the image that it came from."""
    return f"{math.floor(1000 * confidence) / 1000:.1%}"


def answered_table(metrics: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    rows = [
        [f"{point['share']:.0%}", _least(point["confidence"]), f"{point['accuracy']:.1%}"]
        for point in metrics["answered"]
    ]
    return ["answered", "least confidence", "accuracy"], rows


def confidence_lines(metrics: Mapping[str, Any]) -> Iterator[str]:
    for goal, point in metrics["confidence_for"].items():
        wanted = f"An accuracy of {float(goal):.0%}"
        if not point:
            yield f"{wanted} is not reached at any confidence."
        elif point["share"] < 1:
            least, share = _least(point["confidence"]), point["share"]
            yield f"{wanted} needs a confidence of {least}, which {share:.0%} of these images have."
