"""The driver's lock: a file that it keeps renewing, since S3 has no locks."""

import json
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import uuid4

import psutil

from landrace.util.errors import InputError, LandraceError
from landrace.util.store import Store
from landrace.util.units import Spent

LEASE_FILE = "lease.json"
RENEW_SECONDS = 2.0
EXPIRY_SECONDS = 12.0


def _place() -> str:
    """The same for two processes only if each can look the other up by its id."""
    namespace = "/proc/self/ns/pid"
    return f"{socket.gethostname()} {os.readlink(namespace) if os.path.exists(namespace) else ''}"


def _parsed(content: bytes | None) -> dict[str, Any]:
    try:
        return dict(json.loads(content or "{}"))
    except (ValueError, TypeError):
        return {}


def read_lease(store: Store) -> dict[str, Any]:
    """Empty if there is no lease, or if it cannot be parsed."""
    return _parsed(store.read_if_there(LEASE_FILE))


def _holder_alive(lease: dict[str, Any]) -> bool | None:
    """None if the holder is on another machine."""
    if lease["place"] != _place():
        return None
    try:
        process = psutil.Process(lease["pid"])
        return process.status() != "zombie" and abs(process.create_time() - lease["born"]) < 2
    except psutil.Error:
        return False


def is_held(lease: dict[str, Any]) -> bool:
    """Whether its driver is alive. One on another machine is judged by its last renewal."""
    if not lease:
        return False
    alive = _holder_alive(lease)
    return time.time() - lease["time"] < 2 * EXPIRY_SECONDS if alive is None else alive


class Lease:
    """Keeps a run to one driver, and records the seconds spent in case that driver is killed."""

    def __init__(self, store: Store, spent: Callable[[], Spent]) -> None:
        self.store, self._spent, self._owner = store, spent, uuid4().hex
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._renew, daemon=True)

    def acquire(self) -> dict[str, Any]:
        """Returns the lease of a dead driver, if there is one."""
        found = _parsed(content := self.store.read_if_there(LEASE_FILE))
        alive = _holder_alive(found) if found else False
        # Clocks differ between machines, so watch for a renewal instead of reading its time.
        deadline = time.monotonic() + EXPIRY_SECONDS
        while alive is None and time.monotonic() < deadline:
            time.sleep(0.5)
            if (now := self.store.read_if_there(LEASE_FILE)) != content:
                alive, content = now is not None, now
        if not alive and self._write(over=content):
            # Where a write cannot be conditional, the later of two that start together wins.
            time.sleep(0.1 if self.store.folder else 1)
        if (holder := read_lease(self.store)).get("owner") != self._owner:
            raise InputError(
                f"{self.store} is in use by another landrace (process {holder.get('pid')} on "
                f"{holder.get('place', '?').split()[0]}). Stop that one, or choose another --out."
            )
        self._thread.start()
        return found

    def check(self) -> None:
        """Raise if another driver has taken the run over."""
        self._own_content()

    def _own_content(self) -> bytes | None:
        content = self.store.read_if_there(LEASE_FILE)
        if _parsed(content).get("owner", self._owner) != self._owner:
            raise LandraceError(f"Another landrace has taken over {self.store}, so this one stops.")
        return content

    def release(self) -> None:
        """Stop renewing, and remove the file unless it is now another driver's."""
        self._stop.set()
        self._thread.join()
        with suppress(OSError, LandraceError):
            self.check()
            self.store.delete(LEASE_FILE)

    def _write(self, over: bytes | None) -> bool:
        lease = {
            "owner": self._owner,
            "place": _place(),
            "pid": os.getpid(),
            "born": psutil.Process().create_time(),
            "time": time.time(),
            "spent": (spent := self._spent()).seconds,
            "gpu_seconds": spent.gpu_seconds,
        }
        return self.store.replace(LEASE_FILE, over, json.dumps(lease).encode())

    def _renew(self) -> None:
        while not self._stop.wait(RENEW_SECONDS):
            # The next journal entry meets the same fault, and reports it.
            with suppress(OSError, LandraceError):
                self._write(over=self._own_content())
