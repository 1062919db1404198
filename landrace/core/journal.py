"""A run's journal: numbered, immutable JSON files, which work on S3 as on a disk."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from landrace.core.errors import LandraceError, check_format
from landrace.core.store import Store

RUN_FORMAT = 1
Event = dict[str, Any]


def _name(number: int) -> str:
    return f"journal/{number:08d}.json"


def is_run(store: Store) -> bool:
    """Whether landrace began a journal here. Its first entry may be torn."""
    if not store.exists(_name(0)):
        return store.exists(_name(1))
    return b'{"format":'.startswith(store.read(_name(0))[:10]) or store.exists(_name(1))


class Journal:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.length = 0

    def _entry(self, number: int) -> Event | None:
        try:
            event: Event = json.loads(self.store.read(_name(number)))
        except (FileNotFoundError, ValueError):
            return None
        check_format(self.store, event.get("format"), RUN_FORMAT)
        return event

    def read_new(self) -> Iterator[Event]:
        """The entries not yet read. A torn last one never happened, and will be written over."""
        if self.length and not self.store.exists(_name(self.length)):
            return
        stems = (name[8:-5] for name in self.store.names("journal"))
        last = max((int(stem) for stem in stems if stem.isdigit()), default=-1)
        with ThreadPoolExecutor(1 if self.store.folder else 16) as pool:
            for event in pool.map(self._entry, range(self.length, last + 1)):
                if event is None and self.length < last:
                    raise LandraceError(
                        f"{self.store}/{_name(self.length)} is missing or damaged. Restore it, or "
                        "move it and all later entries away to go back to the state before it."
                    )
                if event is not None:
                    self.length += 1
                    yield event

    def append(self, event: Event) -> Event:
        """Returns the event as it will read back, so that a resumed run sees the same."""
        text = json.dumps({"format": RUN_FORMAT, **event}, allow_nan=False)
        self.store.write(_name(self.length), text.encode(), durable=True)
        self.length += 1
        written: Event = json.loads(text)
        return written
