"""Rows from JSON: a list of records, one record a line, names with labels, or Label Studio's."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from landrace.data.files import is_image_name
from landrace.data.sources.names import split_named, suggests_labels
from landrace.data.sources.rows import (
    IMAGE_SUFFIX,
    MAX_BYTES,
    MAX_CELLS,
    Rows,
    check_limit,
    text_lines,
)
from landrace.util.errors import InputError

_NAMES_IMAGES = re.compile(rf'{IMAGE_SUFFIX}|(?i:"(image|img|file|photo)\w*")'.encode())
_PEEKED_BYTES = 200_000


def _parsed(where: object, text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{where} is not valid JSON. Export it again.") from None


def _task_records(task: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A record for each answer that Label Studio's annotators gave to a task."""
    given = [each for each in task["annotations"] if not each.get("was_cancelled")]
    for annotation in given or [{}]:
        answers = {}
        for result in annotation.get("result", ()):
            kind = result.get("type", "choices")
            name = result.get("from_name", "label") if kind == "choices" else kind
            answers[name] = result["value"].get(kind)
        yield task["data"] | {"annotation_id": annotation.get("id", "")} | answers


def _records(content: Any, stem: str) -> Iterable[Any]:
    if isinstance(content, list):
        return content
    if not isinstance(content, dict):
        return []
    if all(map(split_named, content)) and all(isinstance(v, list) for v in content.values()):
        return (
            (item if isinstance(item, dict) else {"image": item}) | {"split": split}
            for split, items in content.items()
            for item in items
        )
    if any(map(is_image_name, islice(content, 20))):
        column = "label" if suggests_labels(stem) else "value"
        return (
            {"image": name} | (value if isinstance(value, dict) else {column: value})
            for name, value in content.items()
        )
    if isinstance(content.get("images"), list) and '"bbox"' in json.dumps(
        content.get("annotations")
    ):
        return [image | {"bbox": ""} for image in content["images"]]
    lists = [value for value in content.values() if isinstance(value, list)]
    return lists[0] if len(lists) == 1 else []


def cell_text(value: Any) -> str:
    """Several labels are joined, as a table would have them in one cell."""
    if isinstance(value, dict) and value.keys() == {"choices"}:
        value = value["choices"]
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return ", ".join(map(cell_text, value))
    return "" if value is None or isinstance(value, list | dict) else str(value)


def _read_records(path: Path, strict: bool, most: int | None) -> list[Any]:
    if path.suffix.lower() == ".jsonl":
        lines = islice(enumerate(text_lines(path, strict), 1), most)
        parsed, values = [], 0
        for number, line in lines:
            values += sum(map(line.count, ",[{"))
            check_limit(path, values, MAX_CELLS, "values")
            parsed += [_parsed(f"{path}, line {number}", line)] if line.strip() else []
        return parsed
    with path.open("rb") as file:
        if not _NAMES_IMAGES.search(file.read(_PEEKED_BYTES).replace(b"\0", b"")):
            return []
    check_limit(path, path.stat().st_size, MAX_BYTES, "bytes")
    content = path.read_bytes()
    check_limit(path, sum(map(content.count, b",[{")), MAX_CELLS, "values")
    return list(islice(_records(_parsed(path, content), path.stem), most))


def json_rows(path: Path, strict: bool, most: int | None) -> Rows:
    """The header, and then the first `most` records, which are numbered in place of lines."""
    try:
        records = [
            record
            for item in _read_records(path, strict, most)
            if isinstance(item, dict)
            for record in (_task_records(item) if {"data", "annotations"} <= {*item} else [item])
        ]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{path} is not a list of images with their labels.") from None
    header = list(dict.fromkeys(name for record in records for name in record))
    yield 0, header
    for number, record in enumerate(records, 1):
        yield number, [cell_text(record.get(name)) for name in header]
