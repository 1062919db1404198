import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from landrace.core import lease
from landrace.core.budget import COUNT_UNITS, Budget, duration, parse_quantity
from landrace.core.cache_folder import cache_folder, cache_in_use, clear_cache
from landrace.core.errors import InputError, LandraceError
from landrace.core.guards import without_secrets
from landrace.core.journal import Journal
from landrace.core.store import Store
from landrace.core.yamlfile import parse_yaml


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


def write_entries(folder, count):
    journal = Journal(Store(folder))
    for number in range(count):
        journal.append({"number": number})


@given(cut=st.integers(0, 20))
def test_a_torn_last_entry_never_happened(tmp_path_factory, cut):
    folder = tmp_path_factory.mktemp("run")
    write_entries(folder, 3)
    last = folder / "journal/00000002.json"
    last.write_bytes(last.read_bytes()[:cut])
    journal = Journal(Store(folder))
    assert [entry["number"] for entry in journal.read_new()] == [0, 1]
    journal.append({"number": 9})
    assert [entry["number"] for entry in Journal(Store(folder)).read_new()] == [0, 1, 9]


def test_a_torn_earlier_entry_is_named(tmp_path):
    write_entries(tmp_path, 3)
    (tmp_path / "journal/00000001.json").write_text("{")
    with pytest.raises(LandraceError, match="00000001.json is missing or damaged"):
        list(Journal(Store(tmp_path)).read_new())


def test_a_later_format_asks_for_an_upgrade(tmp_path):
    Store(tmp_path).write("journal/00000000.json", b'{"format": 99}')
    with pytest.raises(InputError, match="Upgrade landrace"):
        list(Journal(Store(tmp_path)).read_new())


def test_a_name_cannot_leave_its_run(tmp_path):
    with pytest.raises(InputError, match="outside"):
        Store(tmp_path / "run").delete("checkpoints/../../other")


def test_a_held_lease_is_refused_until_it_is_released(tmp_path):
    first = lease.Lease(Store(tmp_path), lambda: 1.0)
    first.acquire()
    with pytest.raises(InputError, match="in use by another landrace"):
        lease.Lease(Store(tmp_path), lambda: 0.0).acquire()
    first.release()
    assert not lease.is_held(lease.read_lease(Store(tmp_path)))


def test_a_dead_driver_on_another_machine_is_waited_out_and_charged(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.6)
    dead = {"owner": "x", "place": "elsewhere ", "pid": 1, "time": time.time(), "spent": 42}
    (tmp_path / lease.NAME).write_text(json.dumps(dead))
    taker = lease.Lease(Store(tmp_path), lambda: 0.0)
    assert taker.acquire() == 42
    (tmp_path / lease.NAME).write_text(json.dumps(dead))
    with pytest.raises(LandraceError, match="taken over"):
        taker.check()
    taker.release()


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


def test_secrets_are_taken_out_of_text(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "tok-12345")
    text = "https://me:p@ss@host/x?password=abc&b=1 refused tok-12345"
    assert without_secrets(text) == "https://host/x?password=***&b=1 refused ***"


def test_the_cache_is_cleared_only_when_idle(tmp_path, monkeypatch):
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path))
    (cache_folder("images") / "a.npy").write_bytes(b"1234")
    (tmp_path / "mine.txt").write_text("not landrace's")
    with cache_in_use(), pytest.raises(LandraceError, match="running landrace"):
        clear_cache()
    assert clear_cache() == 4
    assert (tmp_path / "mine.txt").exists() and not list(tmp_path.rglob("*.npy"))
