"""A run's journal: numbered, immutable JSON files, which work on S3 as on a disk."""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from landrace.recipes.families import FAMILIES
from landrace.recipes.family import NetworkSpec
from landrace.runs.events import AnyEvent, Created, Event, TuningCreated
from landrace.runs.migrations import Migration
from landrace.util.errors import InputError, LandraceError, check_format
from landrace.util.store import Store

RUN_FORMAT = 2


def _name(number: int) -> str:
    return f"journal/{number:08d}.json"


def is_run(store: Store) -> bool:
    """Whether landrace began a journal here. Its first entry may be torn."""
    if not store.exists(_name(0)):
        return store.exists(_name(1))
    return b'{"format":'.startswith(store.read(_name(0))[:10]) or store.exists(_name(1))


def _decode_network(kind: type, plain: Any) -> NetworkSpec:
    if kind is not NetworkSpec or plain.get("family") not in FAMILIES:
        raise ValueError(f"there is no family {plain.get('family')}")
    return msgspec.convert(plain, FAMILIES[plain["family"]].spec)


class Journal:
    """Reads and appends events. Entries of earlier formats are migrated as they are read."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.length = 0
        self._migration = Migration()

    def _read(self, number: int) -> dict[str, Any] | None:
        try:
            return dict(json.loads(self.store.read(_name(number))))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def _decode(self, entry: dict[str, Any]) -> Event:
        try:
            entry = self._migration.upgrade(entry)
            check_format(self.store, entry.pop("format", None), RUN_FORMAT)
            event: Event = msgspec.convert(entry, AnyEvent, dec_hook=_decode_network)
        except (msgspec.ValidationError, KeyError, TypeError) as error:
            raise InputError(
                f"{self.store}/{_name(self.length)} is not an entry that this landrace knows "
                f"({error}). If a later release wrote it, upgrade landrace."
            ) from None
        return event

    def first(self) -> Created | TuningCreated | None:
        """The head, which tells what kind of run this is. Use a journal that has not been read."""
        event = self._decode(entry) if (entry := self._read(0)) else None
        return event if isinstance(event, Created | TuningCreated) else None

    def read_new(self) -> Iterator[Event]:
        """The entries not yet read. A torn last one never happened, and will be written over."""
        if self.length and not self.store.exists(_name(self.length)):
            return
        stems = (name[8:-5] for name in self.store.names("journal"))
        last = max((int(stem) for stem in stems if stem.isdigit()), default=-1)
        with ThreadPoolExecutor(1 if self.store.folder else 16) as pool:
            for entry in pool.map(self._read, range(self.length, last + 1)):
                if entry is None and self.length < last:
                    raise LandraceError(
                        f"{self.store}/{_name(self.length)} is missing or damaged. Restore it, or "
                        "move it and all later entries away to go back to the state before it."
                    )
                if entry is not None:
                    event = self._decode(entry)
                    self.length += 1
                    yield event

    def append(self, event: Event) -> Event:
        """Returns the event as it will read back, so that a resumed run sees the same."""
        text = json.dumps({"format": RUN_FORMAT, **msgspec.to_builtins(event)}, allow_nan=False)
        written = self._decode(json.loads(text))
        if not self.store.replace(_name(self.length), None, text.encode(), durable=True):
            if self._read(self.length) is not None:
                raise LandraceError(f"Another landrace is writing {self.store}, so this one stops.")
            self.store.write(_name(self.length), text.encode(), durable=True)
        self.length += 1
        return written
