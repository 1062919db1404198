"""Match the image names in a table to files near it."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from landrace.data.files import MAX_DEPTH, files_below, is_image_name, suffix_of
from landrace.data.sources.names import clean, split_named
from landrace.util.errors import InputError, some

_LABEL_STUDIO_PREFIX = re.compile(r"(?<=/upload/)(\d+/)?[0-9a-f]{8}-")


def _original(name: str) -> str:
    """A file's name from before a web address or an upload to Label Studio changed it."""
    address = name.partition("/local-files/?d=")[2] or name.partition("?")[0]
    return _LABEL_STUDIO_PREFIX.sub("", unquote(address))


def _parts(name: str) -> tuple[str, ...]:
    """Folders and the file's stem, as a Windows or macOS disk would compare them."""
    text = clean(os.path.splitext(name)[0] if is_image_name(name) else name).casefold()
    # Label Studio turns spaces into underscores.
    parts = text.replace(" ", "_").replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", "."))


def _narrow(paths: list[str], name: str, label: str, split: str | None) -> list[str]:
    """Among files that share a name, those whose spelling and folders fit the row best."""
    spelled = "/" + name.replace("\\", "/").rsplit("/", 1)[-1]
    for fits in (
        lambda path: split and split in map(split_named, path.split("/")[:-1]),
        lambda path: label in map(clean, path.split("/")[:-1]),
        lambda path: f"/{path}".endswith(spelled),
    ):
        paths = list(filter(fits, paths)) or paths
    return paths


class Locator:
    """Finds the files below `root` that a table means, even by another machine's paths."""

    def __init__(self, root: Path, images: list[str] | None = None, sealed: bool = False) -> None:
        """A `sealed` root is an archive's, whose tables may name nothing outside it."""
        self.root, self._images, self._sealed = root, images, sealed
        self._by_ending: dict[int, dict[tuple[str, ...], list[str]]] = {}
        self._spellings = [os.path.join(f(root), "") for f in (os.path.abspath, os.path.realpath)]

    def _inside(self, path: str) -> str:
        """A normalised path, which under a sealed root cannot lead out of it."""
        plain = os.path.normpath(path.replace("\\", "/"))
        if not self._sealed:
            return plain
        return "/".join(p for p in re.split(r"[/\\:]", plain) if p not in ("", ".."))

    @cached_property
    def images(self) -> list[str]:
        if self._images is None:
            return list(filter(is_image_name, files_below(self.root)))
        return self._images

    @cached_property
    def _image_parts(self) -> list[tuple[str, ...]]:
        return list(map(_parts, self.images))

    def _ending_in(self, parts: tuple[str, ...]) -> list[str]:
        if not 0 < (length := len(parts)) <= MAX_DEPTH:
            return []
        if length not in self._by_ending:
            index = self._by_ending[length] = defaultdict(list)
            for own, path in zip(self._image_parts, self.images, strict=True):
                if len(own) >= length:
                    index[own[-length:]].append(path)
        return self._by_ending[length].get(parts, [])

    def matches(self, names: Sequence[str], base: str = "") -> list[list[str]]:
        """The files that each name could mean. `base` is the table's folder below the root."""
        found = self._matches(names, base)
        if all(found) or (originals := list(map(_original, names))) == list(names):
            return found
        return max(found, self._matches(originals, base), key=lambda each: sum(map(bool, each)))

    def _at(self, path: str) -> list[str]:
        # A file has one path, so that what several tables and its folders say of it can meet.
        path = next((path.removeprefix(s) for s in self._spellings if path.startswith(s)), path)
        may_be_image = is_image_name(path) or not suffix_of(path)
        return [path] if may_be_image and os.path.isfile(os.path.join(self.root, path)) else []

    def _matches(self, names: Sequence[str], base: str) -> list[list[str]]:
        found = [self._at(self._inside(os.path.join(base, name))) for name in names]
        if all(found):
            return found
        # Paths from another machine lose their leading folders, the same number in every row,
        # so that a missing file is never taken for its namesake in another class.
        parts = [_parts(name) for name in names]
        for dropped in range(min(max(map(len, parts)), MAX_DEPTH)):
            tried = [f or self._ending_in(p[dropped:]) for f, p in zip(found, parts, strict=True)]
            if sum(map(bool, tried)) >= len(names) / 2:
                return tried
        return [f or self._ending_in(p) for f, p in zip(found, parts, strict=True)]

    def locate(
        self, table: Path, rows: Sequence[tuple[str, str, str | None]], base: str = ""
    ) -> list[str]:
        """A path below the root for each (name, label, split). A missing file keeps its name."""
        found = self.matches([name for name, _, _ in rows], base)
        found = [_narrow(f, *row) if f[1:] else f for f, row in zip(found, rows, strict=True)]
        votes = Counter(os.path.dirname(path) for paths in found for path in paths)
        located = []
        for paths, (name, _, _) in zip(found, rows, strict=True):
            ranked = sorted(((votes[os.path.dirname(p)], p) for p in paths), reverse=True)
            if len(ranked) > 1 and ranked[0][0] <= 2 * ranked[1][0]:
                raise InputError(
                    f"{table}: {name} could be {some(paths, 3)}. Give the folder in the table too."
                )
            path = ranked[0][1] if ranked else self._inside(name)
            located.append(os.path.normpath(path).replace(os.sep, "/"))
        return located
