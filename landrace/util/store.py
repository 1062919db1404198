"""A folder of files on a disk or on S3."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError
from landrace.util.files import atomic_write, is_scratch, remove


def is_remote(location: object) -> bool:
    return "://" in str(location)


@cache
def _s3(bucket: str) -> Any:
    from pyarrow import fs

    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or ("us-east-1" if endpoint else fs.resolve_s3_region(bucket)),
        connect_timeout=10,
        request_timeout=60,
        allow_delayed_open=True,
    )


def _local_entries(folder: Path, top: str) -> Iterator[tuple[str, tuple[int, float]]]:
    for parent, _, names in os.walk(top, followlinks=True):
        for path in (Path(parent, name) for name in names):
            # A worker may be renaming or removing it.
            with suppress(FileNotFoundError):
                found = path.stat()
                yield path.relative_to(folder).as_posix(), (found.st_size, found.st_mtime)


class Store:
    """Files by relative name. A write is whole or absent; there is no append and no lock."""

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

    @property
    def _bucket(self) -> Any:
        return _s3(self.location.split("/")[2])

    def _path(self, name: str) -> str:
        # Names come from journals, and a journal may be someone else's.
        if ".." in PurePosixPath(name).parts or "\\" in name:
            raise InputError(f"{self} refers to {name}, which is outside it.")
        return f"{self.location.removeprefix('s3://')}/{name}".rstrip("/")

    def read(self, name: str) -> bytes:
        if self.folder:
            return Path(self._path(name)).read_bytes()
        with self._bucket.open_input_stream(self._path(name), compression=None) as stream:
            return bytes(stream.read())

    def write(self, name: str, content: bytes, durable: bool = False) -> None:
        """With `durable`, a local file's content is on the disk before it gets its name."""
        if not self.folder:
            with self._bucket.open_output_stream(self._path(name), compression=None) as stream:
                stream.write(content)
            return
        with atomic_write(Path(self._path(name))) as scratch, scratch.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())

    def upload(self, source: Path, name: str) -> None:
        if self.folder:
            with atomic_write(Path(self._path(name))) as scratch:
                shutil.copyfile(source, scratch)
            return
        from pyarrow import fs

        fs.copy_files(str(source), self._path(name), destination_filesystem=self._bucket)

    def download(self, name: str, target: Path) -> None:
        with atomic_write(target) as scratch:
            if self.folder:
                shutil.copyfile(self._path(name), scratch)
                return
            from pyarrow import fs

            fs.copy_files(self._path(name), str(scratch), source_filesystem=self._bucket)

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
        from pyarrow import fs

        selector = fs.FileSelector(top, allow_not_found=True, recursive=True)
        found = self._bucket.get_file_info(selector)
        return {
            f"{prefix}{info.path[len(top) :]}".lstrip("/"): (info.size, info.mtime_ns / 1e9)
            for info in found
            if info.is_file
        }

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
        return bool(self._bucket.get_file_info(self._path(name)).is_file)

    def delete(self, name: str) -> None:
        """Remove a file, or everything below a prefix. What is already gone is no error."""
        if self.folder:
            remove(Path(self._path(name)))
            return
        for entry in [name] if self.exists(name) else self.entries(name):
            self._bucket.delete_file(self._path(entry))

    def remove_if_empty(self, prefix: str) -> None:
        """Remove a folder that holds nothing. S3 has no such thing."""
        if self.folder:
            with suppress(OSError):
                os.rmdir(self._path(prefix))
