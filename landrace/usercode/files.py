"""Which files of a user's folder are code, and so travel to the workers."""

import ast
import io
import os
import re
import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

from landrace.util.errors import InputError, some
from landrace.util.files import in_units

MAX_FILES, MAX_BYTES, MAX_SETTINGS_BYTES = 5000, 20_000_000, 200_000
_SETTINGS = re.compile(r".*\.(ya?ml|toml|cfg|ini)|.*(config|setting|param).*\.json", re.I)
_SECRET_NAME = re.compile(r"secret|credential|passw|api_?key|(^|[\W_])token\.", re.I)
# A token or a key may be a word of a tokenizer or a column's name, but those are short.
_SECRET_LINE = re.compile(
    rb"(passw\w*|pwd|secret\w*|api[_-]?key|authorization)['\"]?\s*[:=]"
    rb"|(key|token)(-data)?['\"]?\s*[:=]\s*['\"]?[\w+/.=-]{16}"
    rb"|://[^/\s:]+:[^/\s]+@|PRIVATE KEY",
    re.I,
)
_OTHERS_CODE = ("__pycache__", "node_modules", "site-packages", "mlruns", "wandb")
# Environments, runs, exports and caches.
_MARKS = "pyvenv.cfg conda-meta journal/00000000.json genes.yaml seen.json CACHEDIR.TAG".split()


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent).resolve()
        folders[:] = [
            name
            for name in folders
            if not (name.startswith(".") or name in _OTHERS_CODE)
            and not here.is_relative_to(Path(parent, name).resolve())
            and not any(os.path.exists(os.path.join(parent, name, mark)) for mark in _MARKS)
        ]
        for name in names:
            if not name.startswith(".") and (name.endswith(".py") or _SETTINGS.fullmatch(name)):
                yield Path(parent, name)


def _ignored_by_git(folder: Path, names: list[str]) -> set[str]:
    if not shutil.which("git"):
        return set()
    command = "git ls-files --others --ignored --exclude-standard --directory -z".split()
    found = subprocess.run(command, cwd=folder, capture_output=True).stdout
    ignored = {Path(os.fsdecode(path)) for path in found.split(b"\0") if path}
    return {name for name in names if not ignored.isdisjoint([Path(name), *Path(name).parents])}


class _WithoutTheCall(ast.NodeTransformer):
    """A script that gives `run_tuning` a larger budget still trains in the same way."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func).endswith("run_tuning"):
            node.args, node.keywords = node.args[:1], [k for k in node.keywords if k.arg == "train"]
        return self.generic_visit(node)


def fingerprint(name: str, content: bytes) -> str:
    """The comments and layout of Python, and any file's line endings, do not change it."""
    with suppress(SyntaxError, ValueError, RecursionError):
        if name.endswith(".py"):
            content = ast.unparse(_WithoutTheCall().visit(ast.parse(content))).encode()
    return sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


@dataclass
class CodeFiles:
    """A folder's Python and its small files of settings, by their names in it."""

    contents: dict[str, bytes] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)
    """Those that would travel, if they did not look secret or git did not ignore them."""

    @classmethod
    def beside(cls, folder: Path, entry: str) -> "CodeFiles":
        """`entry` is the file that defines the training, which always travels."""
        found, size = cls({entry: (folder / entry).read_bytes()}), 0
        names = []
        for path in filter(Path.is_file, _walk(folder)):
            if path.suffix == ".py" or path.stat().st_size <= MAX_SETTINGS_BYTES:
                names.append(path.relative_to(folder).as_posix())
                size += path.stat().st_size
            if len(names) > MAX_FILES or size > MAX_BYTES:
                raise InputError(
                    f"{folder} is past the limit of {MAX_FILES:,} files or {in_units(MAX_BYTES)} "
                    f"of code. Put {entry} in a folder with only what it needs."
                )
        ignored = _ignored_by_git(folder, [entry, *names])
        for name in sorted(set(names) - {entry}):
            content = (folder / name).read_bytes()
            # Where git ignores the training itself, it says nothing about the files beside it.
            private = _SECRET_NAME.search(name) or (name in ignored and entry not in ignored)
            if private or (not name.endswith(".py") and _SECRET_LINE.search(content)):
                found.withheld.append(name)
            else:
                found.contents[name] = content
        return found

    def notes(self) -> list[str]:
        why = "look secret, or git ignores them"
        return [f"These {why}, so they stay on this machine: {some(self.withheld)}."] * bool(
            self.withheld
        )

    def fingerprints(self) -> dict[str, str]:
        return {name: fingerprint(name, content) for name, content in self.contents.items()}

    def archive(self) -> bytes:
        """A zip, which is the same for the same contents."""
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for name, content in sorted(self.contents.items()):
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return file.getvalue()
