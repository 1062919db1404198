"""Work out what kind of thing DATA is, and list its images."""

import os
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from landrace.data.images import files_below, is_image_name
from landrace.data.sources.archives import ARCHIVE_SUFFIXES, unpack_archive
from landrace.data.sources.columns import NotATableError, UnmatchedSettingError
from landrace.data.sources.description import parse_description, read_description
from landrace.data.sources.folders import read_folders
from landrace.data.sources.listing import SPLITS, TRAIN, Listing, split_named
from landrace.data.sources.locate import Locator
from landrace.data.sources.sheets import TABLE_SUFFIXES
from landrace.data.sources.tables import read_table
from landrace.recipes.recipe import DataOptions
from landrace.util.cache_folder import cache_folder
from landrace.util.errors import InputError, some
from landrace.util.files import require_space
from landrace.util.seeds import digest
from landrace.util.store import Store, is_remote

_YAML_SUFFIXES = (".yaml", ".yml")


def _download(address: str) -> Path:
    """Mirror DATA from S3 into the cache. A table or description brings its folder along."""
    parent, _, name = address.rstrip("/").rpartition("/")
    alone = name.lower().endswith((*ARCHIVE_SUFFIXES, ".parquet"))
    is_file = alone or name.lower().endswith((*TABLE_SUFFIXES, *_YAML_SUFFIXES))
    store, folder = Store(parent if is_file else address), cache_folder("remote", digest(address))
    try:
        wanted = {k: v for k, v in store.entries().items() if k == name or not alone}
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


def _from_tables(locator: Locator, files: list[str], options: DataOptions) -> Listing:
    """What the folder's tables say, if they are about its images. Nothing otherwise."""
    tables = [f for f in files if f.lower().endswith(TABLE_SUFFIXES) and "~$" not in f]
    root, usable = locator.root, {}
    for table in (table for table in tables if "submission" not in table.lower()):
        path = root / table
        split = split_named(path.stem) or split_named(table.rpartition("/")[0].split("/")[-1])
        try:
            usable[table] = (split, read_table(path, options, locator, split))
        except NotATableError:
            continue
    chosen = {t: listing for t, (split, listing) in usable.items() if split}
    if not any(listing.entries for listing in chosen.values()):
        most = max((len(listing.entries) for _, listing in usable.values()), default=0)
        chosen = {t: own for t, (_, own) in usable.items() if len(own.entries) > most / 2}
        if len(chosen) > 1:
            raise InputError(f"{root} has several tables: {some(chosen)}. Give one as DATA.")
    merged = Listing(notes=[f"Labels are from {some(chosen)}."])
    for listing in chosen.values():
        merged.extend(listing)
    return merged


def _read_folder(root: Path, options: DataOptions, sealed: bool = False) -> Listing:
    """Take labels from a folder's parquet files, else its tables, else its class folders."""
    files = files_below(root)
    images = list(filter(is_image_name, files))
    shards = [file for file in files if file.lower().endswith(".parquet")]
    if shards and len(images) < 10:
        from landrace.data.sources.parquet import read_parquet

        return read_parquet(root, shards, options)
    if not images:
        packed = [file for file in files if file.lower().endswith(ARCHIVE_SUFFIXES)]
        hint = f" To read {packed[0]}, give it as DATA." if packed else ""
        raise InputError(f"{root} holds no images.{hint}")
    by_folder = read_folders(root, images, options)
    by_table = _from_tables(Locator(root, images, sealed), files, options)
    labels = {entry.label for entry in by_table.entries}
    # A short table among class folders, such as a list of mistakes, is not the dataset.
    partial = len(by_table.entries) < len(images) / 2
    if not labels or (partial and labels & {entry.label for entry in by_folder.entries}):
        by_folder.leave_alone(len(files) - len(images), "files that are not images")
        return by_folder
    return by_table


def _read_source(location: str, options: DataOptions) -> Listing:
    """Choose a reader by the kind of file, and mark the training images that may be held out."""
    path = _download(location) if is_remote(location) else Path(location).expanduser().absolute()
    name = path.name.lower()
    if path.is_dir():
        listing = _read_folder(path, options)
    elif not path.exists():
        raise InputError(f"{location}: no such file or folder.")
    elif name.endswith(ARCHIVE_SUFFIXES):
        listing = _read_folder(unpack_archive(path), options, sealed=True)
    elif name.endswith((*TABLE_SUFFIXES, ".txt")):
        listing = read_table(path, options, Locator(path.parent))
    elif name.endswith(".parquet"):
        from landrace.data.sources.parquet import read_parquet

        listing = read_parquet(path.parent, [path.name], options)
    else:
        raise InputError(
            f"{location} is not a folder, table (csv, tsv, xlsx), archive (zip, tar) or parquet "
            "file. A description cannot be a source of another."
        )
    if options.group_pattern:
        _group_by_pattern(listing, options.group_pattern)
    given = {entry.split for entry in listing.entries}
    for entry in listing.entries:
        if entry.split in (None, TRAIN):
            entry.split = TRAIN
            entry.may_move_to = tuple(split for split in SPLITS[1:] if split not in given)
    return listing


def _group_by_pattern(listing: Listing, pattern: str) -> None:
    matches = [re.search(pattern, entry.path.rsplit("/", 1)[-1]) for entry in listing.entries]
    if not any(matches):
        raise UnmatchedSettingError(
            "group_pattern", f"group_pattern {pattern} matches no file name."
        )
    for entry, match in zip(listing.entries, matches, strict=True):
        if match and (text := match.group(1 if match.groups() else 0)):
            entry.pattern_group = text


def check_outside_data(target: Store, data: str) -> None:
    """Refuse to write in DATA, or in any source that it describes."""
    locations = [data]
    if data.lower().endswith(_YAML_SUFFIXES) and not is_remote(data):
        path = Path(data).expanduser()
        locations += [source.location(path) for source in parse_description(path).sources]
    if any(target.is_inside(Store(location)) for location in locations):
        raise InputError(f"{target} is inside the data, which landrace never writes into.")


def list_images(location: str, options: DataOptions) -> Listing:
    """The labelled images of DATA in any layout. No image is opened."""
    try:
        if location.lower().endswith(_YAML_SUFFIXES):
            path = _download(location) if is_remote(location) else Path(location).expanduser()
            listing = read_description(path, options, _read_source)
        else:
            listing = _read_source(location, options)
    except PermissionError as error:
        raise InputError(f"{error.filename}: no permission to read it.") from None
    if not listing.entries:
        raise InputError(
            f"{location} has no labelled images. Put them in one folder for each class, "
            "or list them in a table with a label column."
        )
    spellings = defaultdict(set)
    for label in {entry.label for entry in listing.entries}:
        spellings[label.casefold()].add(label)
    for same in (sorted(labels) for labels in spellings.values() if len(labels) > 1):
        raise InputError(
            f"{location}: the classes {' and '.join(same)} differ only in letter case. "
            "Spell them alike, or rename them in a YAML description."
        )
    return listing
