"""Refuse to resume a run on other settings or data, and say what differs."""

import json
from typing import Any

from landrace.core.errors import InputError, some
from landrace.core.state import RunState
from landrace.data.dataset import Dataset
from landrace.report.folder import MANIFEST


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def check_same_settings(state: RunState, command: str, settings: dict[str, Any]) -> None:
    if state.head["command"] != command:
        raise InputError(
            f"{state.store} holds a {state.head['command']} run. Choose another --out."
        )
    then, now = _flat(state.settings), _flat(settings)
    differences = [
        f"{key} was {then.get(key, 'not set')} and is now {now.get(key, 'not set')}"
        for key in sorted(then.keys() | now.keys())
        if then.get(key) != now.get(key)
    ]
    if differences:
        raise InputError(
            f"{state.store} was started with other settings: {some(differences, 8)}. "
            "Repeat those to resume it, or choose another --out."
        )


def check_same_data(state: RunState, dataset: Dataset) -> None:
    if dataset.fingerprint == state.head["data"]["fingerprint"]:
        return
    recorded = json.loads(state.store.read(MANIFEST)) if state.store.exists(MANIFEST) else {}
    then = {image["path"]: image for image in recorded.get("images", [])}
    now = {image["path"]: image for image in dataset.manifest()["images"]}
    found = {"added": now.keys() - then.keys(), "removed": then.keys() - now.keys()}
    for what, key in (("edited", "identity"), ("relabelled", "label"), ("regrouped", "split")):
        found[what] = {
            path for path in then.keys() & now.keys() if then[path][key] != now[path][key]
        }
    if any(paths for what, paths in found.items() if what != "regrouped"):
        del found["regrouped"]
    listed = "; ".join(
        f"{len(p):,} {what} ({some(sorted(p), 3)})" for what, p in found.items() if p
    )
    raise InputError(
        f"The data has changed since {state.store} began: {listed}. "
        "Restore it to resume, or choose another --out."
    )
