"""The reader of YAML."""

import pytest

from landrace.util.errors import InputError
from landrace.util.yamlfile import parse_yaml


def test_yaml_keeps_text_as_typed():
    assert parse_yaml("007: no\nrate: 1e-3\nempty:", "f") == {
        "007": "no",
        "rate": "1e-3",
        "empty": None,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\na: 2", "line 2: a is given twice"),
        ("a:\n\tb: 1", "line 2: not valid YAML"),
        ("[" * 5000, "past the limit"),
        ("a: &a [*a]", "past the limit"),
    ],
)
def test_bad_yaml_names_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "file")
