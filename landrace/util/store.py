"""A folder of files on a disk or on S3."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from landrace.util import s3
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError
from landrace.util.files import atomic_write, is_scratch, remove


def is_remote(location: object) -> bool:
    return "://" in str(location)


def _local_entries(folder: Path, top: str) -> Iterator[tuple[str, tuple[int, float]]]:
    for parent, _, names in os.walk(top, followlinks=True):
        for path in (Path(parent, name) for name in names):
            # A worker may be renaming or removing it.
            with suppress(FileNotFoundError):
                found = path.stat()
                yield path.relative_to(folder).as_posix(), (found.st_size, found.st_mtime)


class Store:
    """Files by relative name. A write is whole or absent, and there is no append."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        text = os.fspath(location)
        self.folder: Path | None = None
        if not is_remote(text):
            self.folder = Path(text).expanduser().absolute()
        elif "@" in text.split("/")[2]:
            raise InputError("Give S3 keys in AWS's variables or files, not in the address.")
        elif not text.startswith("s3://"):
            raise InputError(f"{text}: only folders and s3:// addresses are supported.")
        self.location = str(self.folder or text.rstrip("/"))

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        """The last part of its path or address."""
        return self.folder.resolve().name if self.folder else self.location.rsplit("/", 1)[1]

    def is_inside(self, other: "Store") -> bool:
        """Whether this is `other` or lies below it, after following links."""
        if self.folder and other.folder:
            return self.folder.resolve().is_relative_to(other.folder.resolve())
        return f"{self}/".startswith(f"{other}/")

    def _path(self, name: str) -> str:
        # Names come from journals, and a journal may be someone else's.
        if ".." in PurePosixPath(name).parts or "\\" in name:
            raise InputError(f"{self} refers to {name}, which is outside it.")
        return f"{self.location.removeprefix('s3://')}/{name}".rstrip("/")

    def read(self, name: str) -> bytes:
        if self.folder:
            return Path(self._path(name)).read_bytes()
        return s3.read(self._path(name))

    def read_if_there(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return self.read(name)
        return None

    def write(self, name: str, content: bytes, durable: bool = False) -> None:
        """With `durable`, a local file's content is on the disk before it gets its name."""
        if not self.folder:
            s3.write(self._path(name), content)
            return
        with atomic_write(Path(self._path(name))) as scratch, scratch.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())

    def replace(self, name: str, old: bytes | None, new: bytes, durable: bool = False) -> bool:
        """Write only if the file still holds `old`, which is None for no file.

        S3 does this in one step, so a write that an outage has held up overwrites nobody.
        """
        if not self.folder:
            return s3.replace(self._path(name), old, new)
        if unchanged := self.read_if_there(name) == old:
            self.write(name, new, durable)
        return unchanged

    def upload(self, source: Path, name: str) -> None:
        if self.folder:
            with atomic_write(Path(self._path(name))) as scratch:
                shutil.copyfile(source, scratch)
            return
        s3.upload(self._path(name), source)

    def download(self, name: str, target: Path) -> None:
        with atomic_write(target) as scratch:
            if self.folder:
                shutil.copyfile(self._path(name), scratch)
            else:
                s3.download(self._path(name), scratch)

    @contextmanager
    def local(self, name: str) -> Iterator[Path]:
        """The file on this machine, for as long as the block lasts."""
        if self.folder:
            yield Path(self._path(name))
            return
        with TemporaryDirectory(dir=cache_folder("scratch")) as folder:
            self.download(name, Path(folder, "file"))
            yield Path(folder, "file")

    def entries(self, prefix: str = "") -> dict[str, tuple[int, float]]:
        """The size and modification time of every file below `prefix`, by name."""
        top = self._path(prefix)
        if self.folder:
            return dict(_local_entries(self.folder, top))
        return {f"{prefix}/{name}".lstrip("/"): found for name, found in s3.entries(top).items()}

    def names(self, prefix: str = "") -> list[str]:
        """The files below `prefix`, sorted, without unfinished writes."""
        return sorted(name for name in self.entries(prefix) if not is_scratch(name))

    def contents(self) -> set[str]:
        """The names at the top, less what a file manager or an unfinished write leaves."""
        if self.folder:
            found = os.listdir(self.folder) if self.folder.is_dir() else []
        else:
            found = [name.split("/")[0] for name in self.entries()]
        return {name for name in found if name[:1] not in ("", ".") and name != "desktop.ini"}

    def exists(self, name: str) -> bool:
        """Whether there is a file of this name. A folder does not count."""
        if self.folder:
            return Path(self._path(name)).is_file()
        return s3.entry(self._path(name)) is not None

    def delete(self, name: str) -> None:
        """Remove a file, or everything below a prefix. What is already gone is no error."""
        if self.folder:
            remove(Path(self._path(name)))
            return
        for entry in [name] if self.exists(name) else self.entries(name):
            s3.delete(self._path(entry))

    def abort_uploads(self) -> None:
        """Drop the parts of uploads that were cut off. Only S3 has them."""
        if not self.folder:
            s3.abort_uploads(self._path(""))

    def remove_if_empty(self, prefix: str) -> None:
        """Remove a folder that holds nothing. S3 has no such thing."""
        if self.folder:
            with suppress(OSError):
                os.rmdir(self._path(prefix))
