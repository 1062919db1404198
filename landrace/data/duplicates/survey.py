"""Open every image once: is it readable, how large is it, and what is it a copy of?"""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from tempfile import TemporaryFile

from landrace.data.cache import identify, in_parallel
from landrace.data.images import UnreadableImageError, open_image
from landrace.util.cache_folder import cache_folder
from landrace.util.files import atomic_write, require_space
from landrace.util.machine import Progress
from landrace.util.seeds import digest

SURVEY_FORMAT = 2


@dataclass
class Survey:
    """What opening a list of files showed. It is cached as JSON."""

    identities: list[str | None]
    """For each file, a name for its pixels, or None if it is unreadable."""
    sizes: list[Sequence[int]]
    """For each file, its width and height."""
    reasons: dict[str, str]
    """Why each unreadable file is so."""
    links: list[tuple[str, str]]
    """Pairs of identities that are copies."""


def _stamp(file: str) -> object:
    try:
        stat = os.stat(file)
    except (OSError, ValueError):
        return file
    # The change time also catches an edit whose modification time was put back.
    return file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _survey(files: Sequence[str], progress: Progress) -> Survey:
    from landrace.data.duplicates.copies import find_copies
    from landrace.data.duplicates.features import RECORD, Record, Records, describe

    def look(file: str) -> tuple[str, Sequence[int], Record] | str:
        try:
            image = open_image(file)
        except UnreadableImageError as error:
            return str(error)
        return identify(image), image.size, describe(image)

    folder, found = cache_folder("surveys"), Survey([], [], {}, [])
    require_space(folder, len(files) * RECORD.itemsize, "Looking for copies")
    with TemporaryFile(dir=folder) as scratch:
        records = Records(scratch)
        for done, (file, seen) in enumerate(zip(files, in_parallel(look, files), strict=True), 1):
            if isinstance(seen, str):
                found.reasons[file] = seen
            else:
                records.add(seen[0], seen[2])
            found.identities.append(None if isinstance(seen, str) else seen[0])
            found.sizes.append((0, 0) if isinstance(seen, str) else seen[1])
            progress("Reading images", done, len(files))
        found.links = find_copies(records, progress)
    return found


def survey(files: Sequence[str], progress: Progress) -> Survey:
    """The result is kept until any of the files is added, removed or touched."""
    path = cache_folder("surveys") / f"{digest(SURVEY_FORMAT, *map(_stamp, files))}.json"
    try:
        return Survey(**json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError):
        found = _survey(files, progress)
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(asdict(found)))
    return found
