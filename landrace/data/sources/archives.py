"""Unpack a zip or tar into the cache, within limits and never outside its folder."""

import lzma
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from filelock import FileLock

from landrace.data.files import MAX_DEPTH, is_clutter
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError
from landrace.util.files import atomic_write, in_units, require_space
from landrace.util.seeds import digest

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
MAX_MEMBERS = 5_000_000
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 200_000_000

Member = tuple[str, int, Callable[[], IO[bytes] | None]]


def unpacked(sources: list[Path], unpack: Callable[[Path], None]) -> Path:
    """The cache folder that `unpack` fills, made anew whenever a source file changes."""
    stamps = [(s.resolve(), (stat := s.stat()).st_size, stat.st_ctime_ns) for s in sources]
    folder = cache_folder("unpacked") / digest(*stamps, *(s.stat().st_mtime_ns for s in sources))
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with atomic_write(folder) as scratch:
                scratch.mkdir()
                unpack(scratch)
    return folder


def check_expansion(path: Path, size: int, members: int) -> None:
    """Refuse a file that would unpack to too many members, or too many bytes for its size."""
    limit = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)
    if size > limit or members > MAX_MEMBERS:
        raise InputError(
            f"{path} would unpack to more than {in_units(limit)} or {MAX_MEMBERS:,} files, which "
            "is past the limit for its size. If you trust it, unpack it and give the folder."
        )


def _zip_members(path: Path) -> Iterator[Member]:
    try:
        # macOS writes UTF-8 names without saying so; Windows' own are never valid UTF-8.
        archive = zipfile.ZipFile(path, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        archive = zipfile.ZipFile(path)
    with archive:
        files = [info for info in archive.infolist() if not info.filename.endswith(("/", "\\"))]
        check_expansion(path, sum(info.file_size for info in files), len(files))
        for info in files:
            yield info.filename, info.file_size, partial(archive.open, info)


def _tar_members(path: Path) -> Iterator[Member]:
    with tarfile.open(path) as archive:
        for info in archive:
            if info.isfile():
                yield info.name, info.size, partial(archive.extractfile, info)
            elif info.islnk() or info.issym():
                # A link becomes a copy of the member that it names, and never a link on disk.
                try:
                    target = archive.extractfile(info)
                except RecursionError:
                    raise InputError(f"{path}: {info.name} is a link to itself.") from None
                except KeyError:
                    raise InputError(f"{path}: {info.name} links outside the archive.") from None
                if target:
                    size = target.seek(0, 2)
                    yield info.name, size, partial(archive.extractfile, info)
        # tarfile takes a cut between two members for the end, which is a block of zeros.
        archive.fileobj.seek(archive.offset)
        if archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it stops before its end mark")


def unpack_archive(path: Path) -> Path:
    """The cache folder that holds the archive's files, unpacked on first use."""

    def unpack(folder: Path) -> None:
        members, total = _zip_members if path.suffix.lower() == ".zip" else _tar_members, 0
        for count, (name, size, opener) in enumerate(members(path), 1):
            total += size
            check_expansion(path, total, count)
            inside = PureWindowsPath(name)
            if inside.anchor or ".." in inside.parts:
                raise InputError(f"{path}: the path {name} leads outside the archive.")
            if len(inside.parts) > MAX_DEPTH or any(
                len(os.fsencode(p)) > 255 for p in inside.parts
            ):
                raise InputError(
                    f"{path}: the path {name[:100]} is too long or too deep to unpack."
                )
            if any(map(is_clutter, inside.parts)) or (source := opener()) is None:
                continue
            target = folder.joinpath(*inside.parts)
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                output = target.open("wb")
            except (FileExistsError, NotADirectoryError, IsADirectoryError):
                raise InputError(
                    f"{path}: {name} needs a name that the archive gives to both a file and a "
                    "folder. Pack it again without one of them."
                ) from None
            with source, output:
                shutil.copyfileobj(source, output)

    def checked(folder: Path) -> None:
        require_space(folder, path.stat().st_size, f"Unpacking {path.name}")
        try:
            unpack(folder)
        except (
            zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, RuntimeError
        ) as error:  # fmt: skip
            raise InputError(f"{path} is damaged, incomplete or encrypted: {error}") from None

    return unpacked([path], checked)
