"""The driver's lock."""

import json
import time

import pytest

from landrace.runs import lease
from landrace.util.errors import InputError, LandraceError
from landrace.util.store import Store
from landrace.util.units import Spent


def test_a_held_lease_is_refused_until_it_is_released(tmp_path):
    first = lease.Lease(Store(tmp_path), Spent)
    first.acquire()
    with pytest.raises(InputError, match="in use by another landrace"):
        lease.Lease(Store(tmp_path), Spent).acquire()
    first.release()
    assert not lease.is_held(lease.read_lease(Store(tmp_path)))


def test_a_dead_driver_on_another_machine_is_waited_out_and_charged(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.6)
    dead = {"owner": "x", "place": "elsewhere ", "pid": 1, "time": time.time(), "spent": 42}
    (tmp_path / lease.LEASE_FILE).write_text(json.dumps(dead))
    taker = lease.Lease(Store(tmp_path), Spent)
    assert taker.acquire()["spent"] == 42
    (tmp_path / lease.LEASE_FILE).write_text(json.dumps(dead))
    with pytest.raises(LandraceError, match="taken over"):
        taker.check()
    taker.release()
