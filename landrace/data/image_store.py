"""What was learnt from each image that was opened, kept so that none is opened twice."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from landrace.util.cache_folder import cache_folder
from landrace.util.errors import LandraceError

STORE_FORMAT = 3
_TABLES = """
create table if not exists files (
    stamp text primary key, identity text, width int, height int, brightest int, profile text,
    taken text, reason text
) without rowid;
create table if not exists appearances (identity text primary key, content blob);
create table if not exists records (identity text primary key, content blob);
"""
_PATIENCE_SECONDS = 600


class FileFacts(NamedTuple):
    """Of one file. An unreadable one has only a reason."""

    identity: str = ""
    width: int = 0
    height: int = 0
    brightest: int = 0
    profile: str = ""
    """A name for its colour profile."""
    taken: str = ""
    reason: str = ""


class Finding(NamedTuple):
    """All that is kept of a file that has just been opened."""

    stamp: str
    facts: FileFacts
    appearance: bytes = b""
    record: bytes = b""


class ImageStore:
    """One SQLite file in the cache, for all datasets. Threads and processes may share it."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()

    def _one(self, query: str, key: str) -> Any:
        with self._lock:
            return self._connection.execute(query, (key,)).fetchone()

    def facts(self, stamp: str) -> FileFacts | None:
        row = self._one("select * from files where stamp = ?", stamp)
        return FileFacts(*row[1:]) if row else None

    def record(self, identity: str) -> NDArray[Any]:
        from landrace.data.duplicates.features import RECORD

        (content,) = self._one("select content from records where identity = ?", identity)
        return np.frombuffer(content, RECORD).reshape(())

    def appearances(self, identities: Iterable[str]) -> NDArray[np.float32]:
        query = "select content from appearances where identity = ?"
        rows = [np.frombuffer(self._one(query, identity)[0], np.float16) for identity in identities]
        return np.array(rows, np.float32)

    def add(self, findings: Sequence[Finding]) -> None:
        read = [found for found in findings if found.facts.identity]
        with self._lock, self._connection as database:
            files = ((found.stamp, *found.facts) for found in findings)
            database.executemany("insert or replace into files values (?,?,?,?,?,?,?,?)", files)
            looks = ((found.facts.identity, found.appearance) for found in read)
            database.executemany("insert or ignore into appearances values (?,?)", looks)
            records = ((found.facts.identity, found.record) for found in read)
            database.executemany("insert or ignore into records values (?,?)", records)


@contextmanager
def image_store() -> Iterator[ImageStore]:
    path = cache_folder("surveys") / f"images-{STORE_FORMAT}.sqlite"
    try:
        with closing(sqlite3.connect(path, _PATIENCE_SECONDS, check_same_thread=False)) as database:
            database.executescript(_TABLES)
            yield ImageStore(database)
    except sqlite3.DatabaseError as error:
        raise LandraceError(f"{path} cannot be used: {error}. Run `landrace clean`.") from None
