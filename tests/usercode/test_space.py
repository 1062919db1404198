"""A user's space goes through a journal, and comes back with their own values."""

import json
from random import Random

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from landrace import Choice, Float, InputError
from landrace.recipes.genes import StoredGene, hashable
from landrace.search.space import Space
from landrace.usercode.space import own_values, stored_space

SCALARS = st.none() | st.integers(2, 99) | st.floats(allow_nan=False) | st.text("abc", max_size=3)
VALUES = SCALARS | st.tuples(SCALARS, SCALARS) | st.sampled_from([dict, len, np.float32(0.25)])


@given(st.lists(VALUES, min_size=1, max_size=5), st.integers(0, 99))
def test_any_choice_comes_back_as_it_was_given(values, seed):
    space = {"kind": Choice(*values), "rate": Float(0, 1, when={"kind": [values[0]]})}
    text = json.dumps(msgspec.to_builtins(stored_space(space)), allow_nan=False)
    stored = msgspec.json.decode(text, type=dict[str, StoredGene])
    genome = Space({name: gene.gene() for name, gene in stored.items()}).sample(Random(seed))
    journalled = {name: hashable(value) for name, value in json.loads(json.dumps(genome)).items()}
    assert own_values(space, journalled) == Space(space).sample(Random(seed))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ([Float(0, 1)], "must be a dict"),
        ({}, "at least one gene"),
        ({"lr": (0.1, 1)}, "lr must be a Float, Int or Choice"),
        ({"act": Choice(lambda x: x, abs)}, "act: the choice <lambda> has no name"),
        ({"act": Choice("abs", abs)}, "the same name"),
    ],
)
def test_a_space_that_cannot_be_searched_says_why(space, message):
    with pytest.raises(InputError, match=message):
        stored_space(space)
