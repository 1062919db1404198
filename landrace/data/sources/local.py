"""List the images of a folder, or of one table and the folders near it."""

import os
from dataclasses import replace
from pathlib import Path

from landrace.data.files import files_below, images_among, is_clutter
from landrace.data.sources import causes
from landrace.data.sources.archives import ARCHIVE_SUFFIXES
from landrace.data.sources.columns import UnmatchedSettingError, is_required
from landrace.data.sources.combine import check_named_columns, combine
from landrace.data.sources.folder_tables import read_tables
from landrace.data.sources.folders import Folders, check_renderings, read_folders
from landrace.data.sources.folds import chosen_fold
from landrace.data.sources.image_column import UnrelatedTableError
from landrace.data.sources.labels import choose_labels
from landrace.data.sources.listing import Listing
from landrace.data.sources.locate import Locator
from landrace.data.sources.names import may_hold_images
from landrace.data.sources.photographs import find_photographs
from landrace.data.sources.tables import Table, read_table
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError

_SPREADSHEETS = (".csv", ".tsv", ".xlsx")


def _image_folder(root: Path, given: str) -> str:
    """Its path from the root. A relative one starts there, or else at the current folder."""
    for folder in (root / os.path.expanduser(given), Path(given).absolute()):
        if folder.is_dir():
            return os.path.relpath(folder.resolve(), root.resolve()).replace(os.sep, "/")
    raise UnmatchedSettingError("image_folder", f"image_folder {given} is not a folder in {root}.")


def _files_in(root: Path, folder: str) -> list[str]:
    return [os.path.normpath(f"{folder}/{path}") for path in files_below(root / folder)]


def _one_fold(root: Path, images: list[str], options: DataOptions, listing: Listing) -> Folders:
    """Where each fold's folder holds a whole split of the images, only the chosen one is read."""
    folders = read_folders(images)
    whole = {fold for image, fold in folders.folds.items() if image in folders.splits}
    if len(whole) < 2:
        return folders
    listing.folds = sorted(whole, key=int)
    fold = chosen_fold(root, listing.folds, options)
    listing.leave_alone((i for i, own in folders.folds.items() if own != fold), "of other folds")
    return read_folders([image for image in images if image not in listing.left_alone])


def read_folder(root: Path, options: DataOptions, sealed: bool = False) -> Listing:
    """A `sealed` root is an archive's, and nothing outside it is read."""
    files, listing = files_below(root), Listing()
    shards = [file for file in files if file.lower().endswith(".parquet")]
    if shards and len(images_among(files)) < 10:
        from landrace.data.sources.parquet import read_parquet

        return read_parquet(root, shards, options)
    if options.image_folder:
        folder = _image_folder(root, options.image_folder)
        inside = set() if sealed and folder.startswith("..") else set(_files_in(root, folder))
        listing.leave_alone(
            (i for i in images_among(files) if i not in inside), "outside image_folder"
        )
        files = sorted({*files, *inside})
    images = find_photographs(root, [f for f in files if f not in listing.left_alone], listing)
    if not options.labels_from:
        check_renderings(root, images)
    folders = _one_fold(root, images, options, listing)
    images = [image for image in images if image not in listing.left_alone]
    files = [file for file in files if file not in listing.left_alone]
    tables = read_tables(Locator(root, images, sealed), files, options, listing)
    if not images and not any(table.images for table in tables.read):
        packed = [file for file in files if file.lower().endswith(ARCHIVE_SUFFIXES)]
        hint = f" To read {packed[0]}, give it as DATA." if packed else ""
        raise (not hint and causes.table_problem(tables)) or InputError(
            f"{root} holds no images.{hint}"
        )
    if tables.read or any(name.lower().endswith(_SPREADSHEETS) for name in tables.names):
        check_named_columns(root, tables.read, options)
    elif is_required(options.group_column):
        listing.notes.append(
            f"No table gives the group_column {options.group_column} to {root.name}."
        )
    labels = choose_labels(root, images, folders, tables.read, options)
    if not labels.tables and any(image.startswith("../") for image in images):
        raise InputError(
            f"image_folder {options.image_folder} is outside {root}, which has no table of its "
            "images. Give that folder as DATA, or use this one with --set image_folder=./"
        )
    if not (labels.tables or options.labels_from or options.label_pattern):
        if len(folders.classes) < 2:
            cause = causes.why_no_labels(root, files, images, tables, listing)
        else:
            cause = causes.table_problem(tables) if folders.are_batches else None
        if cause:
            raise cause
    combine(root, files, folders, tables.read, labels, options, listing)
    return listing


def _table_and_images(path: Path, options: DataOptions) -> Table:
    """The images are below the table's folder, or in a sister folder that is named for them."""
    root = path.parent
    if options.image_folder:
        near = _files_in(root, _image_folder(root, options.image_folder))
        return read_table(path.name, Locator(root, images_among(near)), options)
    try:
        return read_table(path.name, Locator(root), options)
    except UnrelatedTableError:
        sisters = [f"../{name}" for name in os.listdir(root.parent) if may_hold_images(name)]
        near = [
            f for folder in sisters if (root / folder).is_dir() for f in _files_in(root, folder)
        ]
        return read_table(path.name, Locator(root, images_among(near)), options)


def read_one_table(path: Path, options: DataOptions) -> Listing:
    """The user has chosen the table, so its labels are not compared with any others."""
    root, listing, options = path.parent, Listing(), replace(options, labels_from=path.name)
    table = _table_and_images(path, options)
    check_named_columns(root, [table], options)
    folders = read_folders(table.images)
    labels = choose_labels(root, table.images, folders, [table], options)
    labels.notes = []
    others = [n for n in sorted(os.listdir(root)) if n.lower().endswith(_SPREADSHEETS)]
    others = [name for name in others if name != path.name and not is_clutter(name)]
    listing.leave_alone(others, "of other tables, which are read only if their folder is DATA")
    combine(root, _images_near(root, table.images), folders, [table], labels, options, listing)
    return listing


def _images_near(root: Path, listed: list[str]) -> list[str]:
    """Those in the least folder that holds the listed ones, and beside any that lie elsewhere."""
    folders = {folder for folder in map(os.path.dirname, listed) if (root / folder).is_dir()}
    inside = {
        folder for folder in folders if not (os.path.isabs(folder) or folder.startswith(".."))
    }
    files = _files_in(root, os.path.commonpath(inside) or ".") if inside else []
    for folder in sorted(folders - inside):
        files += (f"{folder}/{n}" for n in sorted(os.listdir(root / folder)) if not is_clutter(n))
    return images_among(files)
