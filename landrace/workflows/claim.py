"""Take a folder for a run, so that this driver is its only writer."""

from contextlib import ExitStack

from landrace.data.sources.detect import check_outside_data
from landrace.runs.journal import is_run
from landrace.runs.lease import LEASE_FILE, Lease, read_lease
from landrace.runs.recorder import Recorder
from landrace.util.errors import InputError
from landrace.util.store import Store


def _holds_other_files(store: Store) -> bool:
    """For a folder without a journal. A driver may have died there before its first entry."""
    own = set() if store.names("journal") else {"journal"}
    return bool(store.contents() - own - ({LEASE_FILE} if "owner" in read_lease(store) else set()))


def check_destination(store: Store, data: str) -> None:
    """Refuse a place that is neither a run nor free for one."""
    check_outside_data(store, data)
    if store.folder and any(path.is_file() for path in (store.folder, *store.folder.parents)):
        raise InputError(f"{store} cannot be a folder, because a file is in its place.")
    if not is_run(store) and _holds_other_files(store):
        raise InputError(f"{store} is not empty and is not a run. Choose another --out.")


def claim(stack: ExitStack, recorder: Recorder) -> None:
    """Hold the run's lease until `stack` closes, and catch up with its journal."""
    state, clock = recorder.state, recorder.clock
    lease = Lease(state.store, clock.spent_seconds)
    spent_by_a_dead_driver = lease.acquire()
    stack.callback(lease.release)
    recorder.before_write = lease.check
    state.refresh()
    clock.earlier_seconds = max(state.spent_seconds, spent_by_a_dead_driver)
