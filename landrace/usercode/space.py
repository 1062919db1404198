"""A user's space as a journal can hold it, and the way back to their own values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from landrace.recipes.genes import Choice, Gene, Genome, StoredGene
from landrace.search.space import Space
from landrace.util.errors import InputError

MAX_GENES, MAX_CHOICES = 200, 1000


def _plain(value: Any) -> Any:
    """What JSON cannot hold, such as a class, goes by its name."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    is_number = type(value) is float and math.isfinite(value)
    if is_number or value is None or type(value) in (bool, int, str):
        return value
    name = getattr(value, "__name__", None) or str(value)
    if " at 0x" in name or name == "<lambda>":
        raise InputError(f"the choice {name} has no name. Choose among texts, and look it up")
    return name


def _stored(gene: Gene) -> StoredGene:
    stored = StoredGene.of(gene)
    values = tuple(map(_plain, stored.values))
    if len(values) > MAX_CHOICES:
        raise InputError(f"it is past the limit of {MAX_CHOICES:,} choices. Use Int or Float")
    if isinstance(gene, Choice) and len(set(values)) < len(values):
        raise InputError("two of its choices have the same name. Choose among texts instead")
    when = {
        other: list(map(_plain, wanted if isinstance(wanted, list | tuple) else [wanted]))
        for other, wanted in gene.when.items()
    }
    return replace(stored, values=values, when=when)


def stored_space(space: object) -> dict[str, StoredGene]:
    if not isinstance(space, Mapping) or not all(isinstance(name, str) for name in space):
        raise InputError('The space must be a dict of genes, such as {"lr": Float(0.001, 0.1)}.')
    if len(space) > MAX_GENES:
        raise InputError(f"The space is past the limit of {MAX_GENES} genes.")
    name, stored = "space", {}
    try:
        for name, gene in Space(space).genes.items():
            stored[name] = _stored(gene)
    except InputError as error:
        raise InputError(f"{name}: {error}.") from None
    return stored


def own_values(space: Mapping[str, Gene], genome: Genome) -> Genome:
    """A stored genome with the values that the user put in their space."""
    own = dict(genome)
    for name, value in genome.items():
        if isinstance(gene := space[name], Choice):
            own[name] = next(option for option in gene.values if _plain(option) == value)
    return own
