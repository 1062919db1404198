"""Bring the journal entries of earlier releases to the current format, as they are read.

Stored entries are never rewritten, so a resumed run holds entries of several formats. Each step
works on plain JSON and imports none of today's defaults, which may have changed since.
"""

from typing import Any

from landrace.runs.migrations.format1 import FromFormat1


class Migration:
    """For one journal, whose entries it must be given in order."""

    def __init__(self) -> None:
        self._steps = {1: FromFormat1()}

    def upgrade(self, entry: dict[str, Any]) -> dict[str, Any]:
        for number, step in self._steps.items():
            if entry.get("format") == number:
                entry = step.upgrade(entry) | {"format": number + 1}
        return entry
