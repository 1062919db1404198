"""The journal."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from landrace.runs.events import JobStarted
from landrace.runs.journal import Journal
from landrace.util.errors import InputError, LandraceError
from landrace.util.store import Store


def write_entries(folder, count):
    journal = Journal(Store(folder))
    for number in range(count):
        journal.append(JobStarted("c001", number))


@given(cut=st.integers(0, 20))
def test_a_torn_last_entry_never_happened(tmp_path_factory, cut):
    folder = tmp_path_factory.mktemp("run")
    write_entries(folder, 3)
    last = folder / "journal/00000002.json"
    last.write_bytes(last.read_bytes()[:cut])
    journal = Journal(Store(folder))
    assert [event.stop for event in journal.read_new()] == [0, 1]
    journal.append(JobStarted("c001", 9))
    assert [event.stop for event in Journal(Store(folder)).read_new()] == [0, 1, 9]


def test_a_torn_earlier_entry_is_named(tmp_path):
    write_entries(tmp_path, 3)
    (tmp_path / "journal/00000001.json").write_text("{")
    with pytest.raises(LandraceError, match="00000001.json is missing or damaged"):
        list(Journal(Store(tmp_path)).read_new())


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    Store(tmp_path).write("journal/00000000.json", b'{"format": 99}')
    with pytest.raises(InputError, match="Upgrade landrace"):
        list(Journal(Store(tmp_path)).read_new())


@pytest.mark.parametrize("entry", [{"kind": "pruned"}, {"kind": "job", "id": "c001"}])
def test_an_entry_that_is_not_known_is_an_error(tmp_path, entry):
    Store(tmp_path).write("journal/00000000.json", json.dumps({"format": 2} | entry).encode())
    with pytest.raises(InputError, match="00000000.json is not an entry"):
        list(Journal(Store(tmp_path)).read_new())
