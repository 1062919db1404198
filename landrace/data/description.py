"""A YAML description, which merges sources and renames, merges or drops their classes."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from landrace.core.errors import InputError, check_format, suggest
from landrace.core.recipe import DataOptions
from landrace.core.store import is_remote
from landrace.core.yamlfile import read_yaml
from landrace.data.listing import SPLITS, TRAIN, Entry, Listing, clean, split_named

DESCRIPTION_FORMAT = 1
_CLASS_KEYS = {"rename", "merge", "drop"}
_ABOUT_KEYS = {"name", "about", "credit", "get"}
_OPTION_KEYS = {"image_column", "label_column", "split_column", "group_column", "group_pattern"}


def _check_keys(path: Path, section: dict[str, Any], known: set[str]) -> None:
    for key in sorted(section.keys() - known):
        raise InputError(f"{path}: there is no setting {key}. {suggest(key, known)}")


def _names(path: Path, key: str, value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) and name for name in values):
        raise InputError(f"{path}: {key} takes class names. Put quotation marks around each.")
    return list(map(clean, values))


def _relabel(path: Path, section: dict[str, Any], listing: Listing) -> None:
    """`rename`, `merge` and `drop` all refer to the names from before this section."""
    changes: list[tuple[str, str | None]] = []
    for key in ("rename", "merge"):
        if not isinstance(pairs := section.get(key) or {}, dict):
            raise InputError(f"{path}: {key} takes lines of the form `name: name`.")
        for left, right in pairs.items():
            for name in _names(path, key, right):
                changes.append((clean(left), name) if key == "rename" else (name, clean(left)))
    changes += [(name, None) for name in _names(path, "drop", section.get("drop") or [])]
    present, becomes = {entry.label for entry in listing.entries}, dict(changes)
    for old, new in changes:
        if old not in present:
            raise InputError(f"{path}: there is no class {old}. {suggest(old, present)}")
        if becomes[old] != new:
            raise InputError(f"{path}: the class {old} is renamed, merged or dropped twice.")
    listing.entries = [e for e in listing.entries if becomes.get(e.label, e.label)]
    for entry in listing.entries:
        entry.label = becomes.get(entry.label) or entry.label


def source_locations(path: Path) -> list[str]:
    """Where a description's sources are. `read_description` reports what is wrong with it."""
    sources = read_yaml(path).get("sources") or []
    items = sources if isinstance(sources, list) else [sources]
    given = (str(item.get("path") if isinstance(item, dict) else item) for item in items)
    return [
        text if is_remote(text) else str(path.parent / os.path.expanduser(text.replace("\\", "/")))
        for text in given
    ]


def read_description(
    path: Path, options: DataOptions, read_source: Callable[[str, DataOptions], Listing]
) -> Listing:
    content = read_yaml(path)
    check_format(path, content.get("format", DESCRIPTION_FORMAT), DESCRIPTION_FORMAT)
    _check_keys(path, content, {"format", "sources", *_CLASS_KEYS, *_ABOUT_KEYS})
    sources = content.get("sources")
    if not sources:
        raise InputError(f"{path} needs `sources:`, a list of folders, tables or archives.")
    merged, given_splits = Listing(), list[Entry]()
    for number, item in enumerate(sources if isinstance(sources, list) else [sources]):
        source = item if isinstance(item, dict) else {"path": item}
        known = {"path", "split", "group_by_subfolder", *_CLASS_KEYS, *_ABOUT_KEYS, *_OPTION_KEYS}
        _check_keys(path, source, known)
        texts = {key: source[key] for key in source.keys() & {"path", "split", *_OPTION_KEYS}}
        if "path" not in texts or not all(isinstance(text, str) for text in texts.values()):
            raise InputError(f"{path}: source {number + 1} needs a path, and one value a setting.")
        given, split = texts.pop("path").replace("\\", "/"), texts.pop("split", None)
        if split and not split_named(split):
            raise InputError(f"{path}: there is no split {split}. {suggest(split, SPLITS)}")
        local = path.parent / os.path.expanduser(given)
        if not is_remote(given) and not local.exists():
            where = source.get("get") or content.get("get")
            raise InputError(f"{path}: {local} does not exist." + (f" {where}" if where else ""))
        if "group_by_subfolder" in source:
            texts["group_by_subfolder"] = str(source["group_by_subfolder"]).lower() in (
                "true",
                "yes",
            )
        listing = read_source(given if is_remote(given) else str(local), replace(options, **texts))
        _relabel(path, source, listing)
        beside = local.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet")
        prefix = os.path.dirname(given) if beside else given
        has_splits = split or any(entry.split != TRAIN for entry in listing.entries)
        for entry in listing.entries:
            entry.path = f"{prefix.rstrip('/')}/{entry.path}" if prefix else entry.path
            entry.source = number
            entry.split = split_named(split) if split else entry.split
        given_splits += listing.entries if has_splits else []
        merged.extend(listing)
    _relabel(path, content, merged)
    # A source without splits is divided. One with splits gives only what no source supplies.
    supplied = {entry.split for entry in given_splits}
    for entry in given_splits:
        entry.may_move_to = tuple(split for split in SPLITS[1:] if split not in supplied)
    return merged
