"""Take a folder for a run, so that this driver is its only writer."""

from contextlib import ExitStack
from typing import Any

from landrace.runs.journal import Journal, is_run
from landrace.runs.lease import LEASE_FILE, Lease, read_lease
from landrace.runs.recorder import Recorder
from landrace.util.errors import InputError
from landrace.util.store import Store


def _holds_other_files(store: Store) -> bool:
    """For a folder without a journal. A driver may have died there before its first entry."""
    own = set() if store.names("journal") else {"journal"}
    return bool(store.contents() - own - ({LEASE_FILE} if "owner" in read_lease(store) else set()))


def check_destination(store: Store) -> None:
    """Refuse a place that is neither a run nor free for one."""
    if store.folder and any(path.is_file() for path in (store.folder, *store.folder.parents)):
        raise InputError(f"{store} cannot be a folder, because a file is in its place.")
    if not is_run(store) and _holds_other_files(store):
        raise InputError(f"{store} is not empty and is not a run. Choose another --out.")


def check_command(store: Store, command: str) -> None:
    """Refuse a run of another command."""
    head = Journal(store).first()
    if head and (found := head.command) != command:
        raise InputError(f"{store} holds a {found} run. Choose another --out.")


def claim(stack: ExitStack, recorder: Recorder[Any]) -> None:
    """Hold the run's lease until `stack` closes, and catch up with its journal."""
    state, clock = recorder.state, recorder.clock
    lease = Lease(state.store, clock.spent)
    of_a_dead_driver = lease.acquire()
    stack.callback(lease.release)
    recorder.before_write = lease.check
    state.refresh()
    if state.exists:
        clock.resume_from(*state.spent_with(of_a_dead_driver)[:2])
