"""Budgets and quantities."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from landrace.util.errors import InputError
from landrace.util.units import COUNT_UNITS, Budget, duration, parse_quantity


@pytest.mark.parametrize(
    ("text", "amount", "unit"),
    [
        ("15m", 900, "seconds"),
        ("1h 30min", 5400, "seconds"),
        ("1.5H", 5400, "seconds"),
        ("300epochs", 300, "epochs"),
    ],
)
def test_budgets_are_read_as_typed(text, amount, unit):
    assert Budget.parse(text) == Budget(amount, unit)


@pytest.mark.parametrize("text", ["15", "0m", "-5m", "soon", "5 parsecs", "1.5epochs", ""])
def test_a_bad_budget_shows_good_ones(text):
    with pytest.raises(InputError, match="like 15m"):
        Budget.parse(text)


@given(st.integers(1, 10**6))
def test_a_shown_duration_is_a_valid_budget(seconds):
    assert Budget.parse(duration(seconds)).amount == seconds


@pytest.mark.parametrize("text", ["3M", "3m", "3,000,000", "3e6", "3000k", 3_000_000])
def test_counts_are_read_as_typed(text):
    assert parse_quantity(text, COUNT_UNITS, "3M") == 3e6
