"""`summary.json`: the words and figures that MLflow shows of a finished run."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from landrace.runs.layout import SUMMARY
from landrace.util.store import Store


@dataclass
class ModelSummary:
    """Of a tested model. It holds no photograph and names no file."""

    description: str
    """In Markdown."""
    per_class: list[dict[str, Any]]
    figures: dict[str, str]
    """As SVG, by file name."""


@dataclass
class Summary:
    """A view of the journal, which can be made again."""

    description: str = ""
    models: dict[str, ModelSummary] = field(default_factory=dict)
    """By the file of their test answers."""

    @classmethod
    def read(cls, store: Store) -> "Summary":
        return msgspec.json.decode(store.read_if_there(SUMMARY) or b"{}", type=cls)

    def write(self, store: Store) -> None:
        store.write(SUMMARY, msgspec.json.encode(self))
