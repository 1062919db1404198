"""Copy DATA from S3 into the cache."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from landrace.data.files import files_below
from landrace.data.sources.archives import ARCHIVE_SUFFIXES
from landrace.data.sources.description import YAML_SUFFIXES
from landrace.data.sources.sheets import TABLE_SUFFIXES
from landrace.util import s3
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError
from landrace.util.files import require_space
from landrace.util.seeds import digest
from landrace.util.store import Store


def download(address: str) -> Path:
    """Mirror DATA from S3 into the cache. A table or description brings its folder along."""
    parent, _, name = address.rstrip("/").rpartition("/")
    alone = name.lower().endswith((*ARCHIVE_SUFFIXES, ".parquet"))
    is_file = alone or name.lower().endswith((*TABLE_SUFFIXES, *YAML_SUFFIXES))
    store, folder = Store(parent if is_file else address), cache_folder("remote", digest(address))
    try:
        if alone:
            found = s3.entry(address.removeprefix("s3://"))
            wanted = {name: found} if found else {}
        else:
            wanted = store.entries()
    except OSError as error:
        raise InputError(f"{address} cannot be read: {error}") from None
    if not wanted or (is_file and name not in wanted):
        raise InputError(f"{address}: nothing is there.")
    for path in files_below(folder):
        stat, (size, time) = (folder / path).stat(), wanted.get(path, (-1, 0.0))
        if stat.st_size != size or abs(stat.st_mtime - time) > 1e-3:
            (folder / path).unlink()
    missing = [path for path in wanted if not (folder / path).exists()]
    require_space(folder, sum(wanted[path][0] for path in missing), f"A copy of {address}")

    def fetch(path: str) -> None:
        store.download(path, folder / path)
        os.utime(folder / path, (wanted[path][1],) * 2)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(fetch, missing))
    return folder / name if is_file else folder
