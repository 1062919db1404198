"""Open every image once: is it readable, how large is it, and what is it a copy of?"""

import json
import os
from collections.abc import Sequence
from itertools import islice

from landrace.data.cache import in_parallel
from landrace.data.image_store import STORE_FORMAT, FileFacts, Finding, ImageStore, image_store
from landrace.data.images import UnreadableImageError, opened
from landrace.util.cache_folder import cache_folder
from landrace.util.files import atomic_write, require_space
from landrace.util.machine import Progress
from landrace.util.seeds import digest

_BYTES_PER_IMAGE, _FILES_PER_COMMIT = 28_000, 512


def _stamp(file: str) -> str | None:
    try:
        stat = os.lstat(file) if not os.path.exists(file) else os.stat(file)
    except (OSError, ValueError):
        return None
    # The change time also catches an edit whose modification time was put back.
    return digest(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def _look(stamped: tuple[str, str]) -> Finding:
    from landrace.data.duplicates.features import describe
    from landrace.data.neighbours.appearance import appearance

    stamp, file = stamped
    try:
        with opened(file) as photo:
            record, profile = describe(photo.rgb), digest(photo.profile) if photo.profile else ""
            brightest = int(record["thumbnail"].max())
            facts = FileFacts(
                photo.identity, *photo.rgb.size, brightest, profile, ascii(photo.taken)
            )
            return Finding(stamp, facts, appearance(photo.rgb).tobytes(), record.tobytes())
    except UnreadableImageError as error:
        return Finding(stamp, FileFacts(reason=str(error).encode(errors="replace").decode()))


def _open_new_files(store: ImageStore, new: dict[str, str], progress: Progress) -> None:
    require_space(cache_folder("surveys"), len(new) * _BYTES_PER_IMAGE, "Looking for copies")

    def counted(numbered: tuple[int, Finding]) -> Finding:
        progress("Reading images", numbered[0], len(new))
        return numbered[1]

    findings = map(counted, enumerate(in_parallel(_look, new.items()), 1))
    while batch := list(islice(findings, _FILES_PER_COMMIT)):
        store.add(batch)


def survey(files: Sequence[str], progress: Progress) -> list[FileFacts]:
    """Only the files that are new or have been touched are opened."""
    stamps, missing = list(map(_stamp, files)), FileFacts(reason="missing file")
    with image_store() as store:
        found = [store.facts(stamp) if stamp else missing for stamp in stamps]
        listed = zip(stamps, files, found, strict=True)
        # An error of the system's, such as a network drive's, may have passed.
        new = {
            s: file for s, file, facts in listed if s and (not facts or "[Errno" in facts.reason)
        }
        _open_new_files(store, new, progress)
        latest = (
            store.facts(s) if s and s in new else f for s, f in zip(stamps, found, strict=True)
        )
        return [facts or missing for facts in latest]


def copies_among(identities: Sequence[str], progress: Progress) -> list[tuple[str, str]]:
    """Pairs of surveyed images that are copies. The answer is kept for this set of images."""
    names = sorted(set(identities))
    path = cache_folder("surveys") / f"{digest(STORE_FORMAT, *names)}.json"
    try:
        return list(map(tuple, json.loads(path.read_bytes())))
    except (FileNotFoundError, ValueError):
        from landrace.data.duplicates.copies import find_copies

        with image_store() as store:
            links = find_copies(store, names, progress)
    with atomic_write(path) as scratch:
        scratch.write_text(json.dumps(links))
    return links
