"""A YAML description, which merges sources and renames, merges or drops their classes."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from landrace.data.sources.listing import SPLITS, TRAIN, Entry, Listing
from landrace.data.sources.names import clean, label_name, split_named
from landrace.data.sources.sheets import TABLE_SUFFIXES
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError, check_format, suggest
from landrace.util.store import is_remote
from landrace.util.yamlfile import read_yaml

DESCRIPTION_FORMAT = 1
YAML_SUFFIXES = (".yaml", ".yml")
ClassName = Annotated[str, msgspec.Meta(min_length=1)]
ClassNames = ClassName | list[ClassName]


def _is_true(text: str | None) -> bool:
    return (text or "").lower() in ("true", "yes")


class _Section(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """What a description may say of one source, or of all."""

    rename: dict[str, ClassNames] | None = None
    merge: dict[str, ClassNames] | None = None
    drop: ClassNames | None = None
    name: Any = None
    about: Any = None
    credit: Any = None
    get: Any = None
    """Where to get the data, which is shown when it is missing."""


class Source(_Section):
    """A folder, table or archive. Its options take the place of the command's."""

    path: str
    split: str | None = None
    image_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    group_pattern: str | None = None
    group_by_subfolder: str | None = None
    labels_from: str | None = None
    label_pattern: str | None = None
    image_folder: str | None = None
    fold: Annotated[str, msgspec.Meta(pattern=r"^\d{1,9}$")] | None = None
    own_groups: str | None = None
    """Whether its groups differ from those of the same name in other sources."""

    @property
    def prefix(self) -> str:
        """What the paths of its images are shown to start with."""
        shown = self.path.replace("\\", "/")
        is_table = shown.lower().endswith((*TABLE_SUFFIXES, ".parquet"))
        folder = os.path.dirname(shown) if is_table else shown
        return f"{folder.rstrip('/')}/" if folder else ""

    def location(self, description: Path) -> str:
        """A relative path starts from the folder of the `description` file."""
        given = self.path.replace("\\", "/")
        return given if is_remote(given) else str(description.parent / os.path.expanduser(given))

    def options(self, base: DataOptions) -> DataOptions:
        names = vars(base).keys() & self.__struct_fields__
        own = {name: value for name in names if (value := getattr(self, name))}
        if self.group_by_subfolder:
            own["group_by_subfolder"] = _is_true(self.group_by_subfolder)
        if self.fold:
            own["fold"] = int(self.fold)
        return replace(base, **own)


class Description(_Section):
    """The whole file."""

    sources: list[Source]


def _explain(path: Path, error: msgspec.ValidationError) -> InputError:
    """Put a schema error in the terms of the YAML file."""
    problem, _, place = str(error).partition(" - at ")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        known = (Source if place else Description).__struct_fields__
        return InputError(f"{path}: there is no setting {unknown[1]}. {suggest(unknown[1], known)}")
    if key := re.search(r"\.(rename|merge|drop)", place):
        form = "class names" if key[1] == "drop" else "lines of the form `name: name`"
        return InputError(f"{path}: {key[1]} takes {form}. Put quotation marks around each name.")
    number = int(re.findall(r"\d+", place)[0]) + 1
    return InputError(f"{path}: source {number} needs a path, and one value a setting.")


def parse_description(path: Path) -> Description:
    """Check a description against its schema. A lone source or a bare path may stand for a list."""
    content = read_yaml(path)
    check_format(path, content.pop("format", DESCRIPTION_FORMAT), DESCRIPTION_FORMAT)
    if "sources" not in content and "train" in content:
        raise InputError(f"{path} is another tool's file. Give the folder of the images as DATA.")
    sources = content.get("sources") or []
    items = sources if isinstance(sources, list) else [sources]
    content["sources"] = [item if isinstance(item, dict) else {"path": item} for item in items]
    try:
        description = msgspec.convert(content, Description)
    except msgspec.ValidationError as error:
        raise _explain(path, error) from None
    if not description.sources:
        raise InputError(f"{path} needs `sources:`, a list of folders, tables or archives.")
    return description


def _names(given: ClassNames | None) -> list[str]:
    return list(map(clean, [given] if isinstance(given, str) else given or []))


def _relabel(path: Path, section: _Section, listing: Listing) -> None:
    """`rename`, `merge` and `drop` all refer to the names from before this section."""
    renames, merges = (section.rename or {}).items(), (section.merge or {}).items()
    changes: list[tuple[str, str | None]] = [
        *((clean(old), new) for old, names in renames for new in _names(names)),
        *((old, clean(new)) for new, names in merges for old in _names(names)),
        *((old, None) for old in _names(section.drop)),
    ]
    present = {entry.label for entry in listing.entries}
    changes = [(old if old in present else label_name(old) or old, new) for old, new in changes]
    becomes = dict(changes)
    for old, new in changes:
        if old not in present:
            raise InputError(f"{path}: there is no class {old}. {suggest(old, present)}")
        if becomes[old] != new:
            raise InputError(f"{path}: the class {old} is renamed, merged or dropped twice.")
    dropped = (entry.path for entry in listing.entries if not becomes.get(entry.label, entry.label))
    listing.leave_alone(dropped, "of classes that the description drops")
    listing.entries = [e for e in listing.entries if becomes.get(e.label, e.label)]
    for entry in listing.entries:
        entry.label = becomes.get(entry.label) or entry.label


def read_description(
    path: Path, options: DataOptions, read_source: Callable[[str, DataOptions], Listing]
) -> Listing:
    """The images of all of a description's sources, each of which `read_source` lists."""
    description, merged, given_splits = parse_description(path), Listing(), list[Entry]()
    for number, source in enumerate(description.sources, 1):
        location, split = source.location(path), split_named(source.split or "")
        if source.split and not split:
            raise InputError(
                f"{path}: there is no split {source.split}. {suggest(source.split, SPLITS)}"
            )
        if not is_remote(location) and not os.path.exists(location):
            where = source.get or description.get
            raise InputError(f"{path}: {location} does not exist." + (f" {where}" if where else ""))
        listing = read_source(location, source.options(options))
        _relabel(path, source, listing)
        has_splits = split or any(entry.split != TRAIN for entry in listing.entries)
        for entry in listing.entries:
            entry.path, entry.split = source.prefix + entry.path, split or entry.split
            if _is_true(source.own_groups):
                entry.group_names = tuple(f"source {number} {n}" for n in entry.group_names)
        listing.left_alone = {source.prefix + p: why for p, why in listing.left_alone.items()}
        merged.folds = merged.folds or listing.folds
        given_splits += listing.entries if has_splits else []
        merged.extend(listing)
    _relabel(path, description, merged)
    # A source without splits is divided. One with splits gives only what no source supplies.
    supplied = {entry.split for entry in given_splits}
    for entry in given_splits:
        entry.may_move_to = tuple(split for split in SPLITS[1:] if split not in supplied)
    return merged
