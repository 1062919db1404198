"""The one reader of YAML that people write."""

from pathlib import Path
from typing import Any

import yaml

from landrace.util.errors import InputError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000
MAX_NESTING = 20


def parse_yaml(source: str | bytes, where: object) -> Any:
    """Parse to dicts, lists, None and text, so that `007`, `no` and `1e-3` stay as typed."""
    count = 0

    def plain(node: yaml.Node, depth: int) -> Any:
        nonlocal count
        count += 1
        if depth > MAX_NESTING or count > MAX_VALUES:
            raise RecursionError
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.ScalarNode):
            return None if node.tag.endswith(":null") else node.value.strip()
        mapping: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, value in node.value:
            name, content = str(key.value).strip(), plain(value, depth + 1)
            if name in mapping:
                raise InputError(f"{where}, line {key.start_mark.line + 1}: {name} is given twice.")
            if name == "<<" and isinstance(content, dict):
                inherited = content
            else:
                mapping[name] = content
        return inherited | mapping

    try:
        root = yaml.compose(source, yaml.SafeLoader)
        return None if root is None else plain(root, 0)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError:
        raise InputError(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(
            f"{where} is past the limit of {MAX_NESTING} levels or {MAX_VALUES:,} values."
        ) from None


def read_yaml(path: Path) -> dict[str, Any]:
    """A file's top-level mapping. Its scalars are text, as from `parse_yaml`."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is past the limit of {MAX_BYTES:,} bytes for a YAML file.")
    content = parse_yaml(path.read_bytes(), path) or {}
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of the form `name: value`.")
    return content


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by their dotted names, as `--set` writes them."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat
