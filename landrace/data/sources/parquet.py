"""Read the parquet files of a Hugging Face image dataset."""

import json
import re
from pathlib import Path
from typing import Any

import pyarrow
from pyarrow.parquet import ParquetFile

from landrace.data.sources import columns
from landrace.data.sources.archives import check_expansion, unpacked
from landrace.data.sources.columns import ambiguous, pick_column
from landrace.data.sources.listing import TEST, Entry, Listing, clean, split_named
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError


def _image_column(path: Path, schema: Any, chosen: str | None) -> str:
    if (index := pick_column(path, schema.names, "image", chosen, ())) is not None:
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

    def column(role: str, chosen: str | None, usual: Any) -> list[Any]:
        index = pick_column(path, schema.names, role, chosen, usual)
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

    class_columns = set(map(columns.plain_name, names)) - columns.SPLIT_NAMES - columns.GROUP_NAMES
    labels = column("label", options.label_column, class_columns or columns.LABEL_NAMES)
    splits = column("split", options.split_column, columns.SPLIT_NAMES)
    groups = column("group", options.group_column, columns.GROUP_NAMES)
    files = [None] * meta.num_rows
    if "path" in str(schema.field(image).type):
        files = shard.read([f"{image}.path"]).flatten().column(0).to_pylist()
    whole_split = next(filter(None, map(split_named, re.split(r"[/._-]", shown)[::-1])), None)

    folder, listing, held_out = unpacked([path], unpack), Listing(), 0
    for row, label in enumerate(labels):
        split = split_named(str(splits[row])) or whole_split
        name = f"{shown}/{row}/{Path(files[row] or '').name}".rstrip("/")
        group = None if groups[row] in (None, "") else str(groups[row])
        if label not in (None, "", -1):
            entry = Entry(name, f"{folder}/{row}", clean(str(label)), split, group)
            listing.entries.append(entry)
        elif split == TEST:
            held_out += 1
        else:
            listing.unlabelled.append((name, "no label; name its column with label_column"))
    listing.leave_alone(held_out, f"test images without labels in {shown}")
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
