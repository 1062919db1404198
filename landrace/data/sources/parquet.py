"""Read the parquet files of a Hugging Face image dataset."""

import json
import re
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow.parquet import ParquetFile

from landrace.data.sources import columns
from landrace.data.sources.archives import check_expansion, unpacked
from landrace.data.sources.columns import ambiguous, is_required, no_such_column, pick_column
from landrace.data.sources.listing import TEST, Entry, Listing
from landrace.data.sources.names import clean, group_name, label_name, plain_name, split_named
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError


def _pick(
    path: Path, schema: Any, role: str, chosen: str | None, usual: re.Pattern[str]
) -> int | None:
    index = pick_column(path, schema.names, role, chosen, usual)
    if chosen and index is None and is_required(chosen):
        raise no_such_column(path, role, chosen, schema.names)
    return index


def _image_column(path: Path, schema: Any, chosen: str | None) -> str:
    if (index := _pick(path, schema, "image", chosen, columns.NO_NAMES)) is not None:
        return str(schema.names[index])
    found = [field.name for field in schema if "binary" in str(field.type)]
    if not found:
        raise InputError(f"{path} has no column of images. Its columns: {', '.join(schema.names)}.")
    if len(found) > 1:
        raise ambiguous(path, "image", found)
    return str(found[0])


def _read_shard(path: Path, shown: str, options: DataOptions) -> Listing:
    shard = ParquetFile(path)
    schema, meta = shard.schema_arrow, shard.metadata
    size = sum(meta.row_group(index).total_byte_size for index in range(meta.num_row_groups))
    check_expansion(path, size, meta.num_rows)
    image = _image_column(path, schema, options.image_column)
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    names = {k: v["names"] for k, v in info.get("features", {}).items() if "names" in v}

    def column(role: str, chosen: str | None, usual: re.Pattern[str]) -> list[Any]:
        index = _pick(path, schema, role, chosen, usual)
        if index is None:
            return [None] * meta.num_rows
        name = schema.names[index]
        values = shard.read([name])[name].to_pylist()
        if name not in names:
            return list(values)
        return [dict(enumerate(names[name])).get(value) for value in values]

    def unpack(folder: Path) -> None:
        batches = shard.iter_batches(batch_size=64, columns=[image])
        for row, cell in enumerate(cell for batch in batches for cell in batch[image].to_pylist()):
            content = cell.get("bytes") if isinstance(cell, dict) else cell
            (folder / str(row)).write_bytes(content or b"")

    others = (columns.SPLIT_NAMES, columns.GROUP_NAMES)
    classes = [plain_name(n) for n in names if not any(columns.is_named(n, o) for o in others)]
    usual = re.compile("|".join(classes)) if classes else columns.LABEL_NAMES
    labels = column("label", options.label_column, usual)
    splits = column("split", options.split_column, columns.SPLIT_NAMES)
    groups = column("group", options.group_column, columns.GROUP_NAMES)
    files = [None] * meta.num_rows
    if "path" in str(schema.field(image).type):
        files = shard.read([f"{image}.path"]).flatten().column(0).to_pylist()
    whole_split = next(filter(None, map(split_named, re.split(r"[/._-]", shown)[::-1])), None)

    folder, listing = unpacked([path], unpack), Listing()
    for row, label in enumerate(labels):
        split = split_named(str(splits[row])) or whole_split
        name = f"{shown}/{row}/{Path(files[row] or '').name}".rstrip("/")
        named = (f"group:{group}",) if (group := group_name(str(groups[row]))) else ()
        if label not in (None, -1) and (text := label_name(clean(str(label)))):
            listing.entries.append(Entry(name, f"{folder}/{row}", text, split, named))
        elif split == TEST:
            listing.leave_alone([name], "of the test split without labels")
        else:
            listing.unlabelled.append((name, "no label; name its column with label_column"))
    return listing


def read_parquet(root: Path, paths: list[str], options: DataOptions) -> Listing:
    """`paths` are below `root`. Their images are unpacked into the cache, one file a row."""
    listing = Listing()
    for path in paths:
        try:
            listing.extend(_read_shard(root / path, path, options))
        except pyarrow.ArrowException as error:
            raise InputError(f"{root / path} is not a whole parquet file: {error}") from None
    return listing
