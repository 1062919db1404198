"""One start of a run: its lease, its clock, its journal, and the steps every command shares."""

import errno
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from uuid import uuid4

from landrace.config import Operation
from landrace.core.budget import Budget
from landrace.core.cache_folder import cache_in_use
from landrace.core.errors import InputError, LandraceError
from landrace.core.guards import without_secrets
from landrace.core.journal import is_run
from landrace.core.lease import NAME as LEASE
from landrace.core.lease import Lease, read_lease
from landrace.core.state import RunState
from landrace.core.store import Store
from landrace.data.dataset import Dataset
from landrace.data.sources import check_outside_data
from landrace.driver.changes import check_same_data, check_same_settings
from landrace.driver.observer import Observer
from landrace.driver.orders import Perform, Schedule, Workshop
from landrace.driver.pool import LocalPool, Pool
from landrace.driver.versions import versions
from landrace.report.follower import Follower
from landrace.report.tracking import mirror_target

# Loading MLflow takes a core for seconds, which the workers need to start.
_WORKERS_START_SECONDS = 8


def check_destination(store: Store, data: str) -> None:
    check_outside_data(store, data)
    if store.folder and any(path.is_file() for path in (store.folder, *store.folder.parents)):
        raise InputError(f"{store} cannot be a folder, because a file is in its place.")


def _holds_other_files(store: Store) -> bool:
    """For a folder without a journal. A driver may have died there before its first entry."""
    own = {"journal"} if store.contents() >= {"journal"} and not store.names("journal") else set()
    return bool(store.contents() - own - ({LEASE} if "owner" in read_lease(store) else set()))


def _tidy(store: Store, scratch: str) -> None:
    with suppress(OSError):
        store.delete(scratch)
        if store.folder:
            (store.folder / scratch).parent.rmdir()


class Session:
    def __init__(
        self, stack: ExitStack, store: Store, operation: Operation, observer: Observer, began: float
    ) -> None:
        self.stack, self.operation, self.observer = stack, operation, observer
        self.state = RunState(store)
        self.live_epochs: dict[str, int] = {}
        """The epochs that each training with a job out has done so far."""
        self._began, self._spent_before = began, 0.0
        self._lease: Lease | None = None
        self._follower: Follower | None = None
        self.started = False
        stack.enter_context(cache_in_use())
        if is_run(store):
            self._claim()
        elif _holds_other_files(store):
            raise InputError(f"{store} is not empty and is not a run. Choose another --out.")

    def _claim(self) -> None:
        lease = Lease(self.state.store, lambda: self.spent_seconds)
        spent_by_the_dead = lease.acquire()
        self._lease = lease
        self.stack.callback(lease.release)
        self.state.refresh()
        self._spent_before = max(self.state.spent_seconds, spent_by_the_dead)

    @property
    def spent_seconds(self) -> float:
        return self._spent_before + time.monotonic() - self._began

    def record(self, kind: str, **fields: Any) -> None:
        assert self._lease
        self._lease.check()
        stamp = {"kind": kind, "time": time.time(), "spent": self.spent_seconds}
        event = self.state.journal.append(stamp | fields)
        self.state.apply(event)
        self.observer.recorded(event)

    def check_settings(self, command: str, settings: dict[str, Any]) -> None:
        if self.state.head:
            check_same_settings(self.state, command, json.loads(json.dumps(settings)))

    def check_data(self, dataset: Dataset) -> None:
        if self.state.head:
            check_same_data(self.state, dataset)

    def pool(self, most_jobs: int = 4096) -> Pool:
        if not (self.operation.address or os.environ.get("RAY_ADDRESS")):
            return LocalPool(self.stack, self.operation, most_jobs)
        from landrace.driver.cluster import ClusterPool

        return ClusterPool(self.stack, self.operation, most_jobs, self.observer.say)

    def create(self, data: str, dataset: Dataset, **head: Any) -> None:
        if not self._lease:
            self._claim()
        if self.state.head:
            raise InputError(f"Another landrace has just made a run in {self.state.store}.")
        name = Path(Store(data).name).name.split(".")[0] or "data"
        self.record("created", id=uuid4().hex, data=dataset.summary() | {"name": name}, **head)

    def start(self, pool: Pool, budget: Budget | None = None, extends: bool = False) -> None:
        self.record(
            "started",
            budget=budget and asdict(budget),
            extends=extends,
            workers=pool.workers,
            threads=pool.threads,
            hardware=pool.describe(),
            versions=versions(),
            mlflow=self.operation.mlflow.model_dump(by_alias=True),
            tracking_uri=without_secrets(mirror_target(self.state)),
        )
        self.started = True
        self._follow()

    def _follow(self) -> Follower:
        if not self._follower:
            target = mirror_target(self.state)
            self._follower = Follower(self.state, target, delay_seconds=_WORKERS_START_SECONDS)
            self.stack.callback(self._follower.stop)
        return self._follower

    def _open(self, pool: Pool, shop: Workshop) -> None:
        self.stack.callback(_tidy, self.state.store, shop.scratch)
        pool.open(shop)

    def run(self, schedule: Schedule, shop: Workshop, pool: Pool, perform: Perform) -> None:
        self._open(pool, shop)
        from landrace.driver.tune import run_on_tune

        self.observer.watch(self)
        run_on_tune(schedule, shop, pool, perform, self.operation.hang_seconds, self.observer.say)

    def spread(self, schedule: Schedule, shop: Workshop, pool: Pool) -> None:
        self._open(pool, shop)
        from landrace.driver.spread import run_spread

        self.observer.watch(self)
        run_spread(schedule, shop, pool)

    def end(self, ending: str, reason: str = "") -> None:
        if self.started:
            self.started = False
            self.record("ended", state=ending, reason=without_secrets(reason))

    def mirror(self, patience_seconds: float) -> None:
        if problem := self._follow().finish(patience_seconds):
            self.observer.say(
                f"MLflow is behind ({problem}). Nothing is lost: catch it up with "
                f"`landrace sync {self.state.store}`."
            )


@contextmanager
def open_session(
    out: str, data: str, operation: Operation, observer: Observer, began: float
) -> Iterator[Session]:
    store, session = Store(out), None
    check_destination(store, data)
    with ExitStack() as stack:
        try:
            session = Session(stack, store, operation, observer, began)
            yield session
        except BaseException as error:
            if session and session.started:
                with suppress(OSError, LandraceError):
                    interrupted = not isinstance(error, Exception)
                    session.end("interrupted" if interrupted else "failed", str(error))
                    session.mirror(3)
            if isinstance(error, OSError):
                cause = "The disk is full" if error.errno == errno.ENOSPC else "Storage failed"
                raise LandraceError(
                    f"{cause}: {without_secrets(str(error))}. Nothing finished is lost. "
                    "Put that right, and run the same command to resume."
                ) from None
            raise
