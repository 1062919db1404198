"""From format 1 to 2. Format 1 did not store its genes, so its defaults are kept here."""

import math
from collections import Counter
from typing import Any

from landrace.util.yamlfile import flatten

Plain = dict[str, Any]

_RESNET, _PDDNET = {"family": "resnet"}, {"family": "pddnet"}
_WIDTHS = [0.125, 0.25, 0.375, 0.5, 0.75, 1.0]
_FAILURE_KINDS = ("diverged", "out of memory", "too slow", "hung", "crashed")
_DEFAULT_SETTINGS: Plain = {
    "strategy": "evolution",
    "seed": 0,
    "split_seed": 0,
    "score": "macro_f1",
    "pretrained": True,
    "precision": "auto",
    "with_papers": False,
    "data.group_by_subfolder": False,
    "data.validation_fraction": 0.15,
    "data.test_fraction": 0.15,
    "data.max_skipped_fraction": 0.05,
}
_PAPERS: dict[str, Plain] = {
    "resnet197": {
        "network": {"family": "resnet", "block": "bottleneck", "depths": [3, 12, 47, 3]},
        "batch_size": 64,
        "optimizer": "adam",
        "balance": "oversample",
    },
    "pddnet": {
        "network": {"family": "pddnet"},
        "optimizer": "sgd",
        "weight_decay": 0.0005,
        "loss": "focal",
        "balance": "weights",
    },
}


def _choice(values: list[Any], when: Plain | None = None) -> Plain:
    ordered = not isinstance(values[0], str)
    return {"kind": "choice", "values": values, "ordered": ordered, "when": when or {}}


def _range(low: float, high: float, when: Plain | None = None, log: bool = False) -> Plain:
    kind = "int" if isinstance(low, int) else "float"
    return {"kind": kind, "values": [low, high], "log": log, "when": when or {}}


_GENES = {
    "family": _choice(["resnet", "pddnet"]),
    "block": _choice(["basic", "bottleneck"], _RESNET),
    **{f"depth{n}": _range(1, most, _RESNET, True) for n, most in enumerate((6, 16, 48, 6), 1)},
    "resnet_width": _choice(_WIDTHS, _RESNET),
    "max_width": _choice([64, 128, 192, 256, 384, 512], _RESNET),
    **{f"convolutions{n}": _range(1, most, _PDDNET) for n, most in enumerate((2, 2, 3, 3, 3), 1)},
    "width": _choice(_WIDTHS, _PDDNET),
    "dense_layers": _range(1, 8, _PDDNET),
    "growth": _choice([8, 16, 24, 32, 48, 64], _PDDNET),
    "frozen_stages": _range(0, 3, {"family": ["resnet", "pddnet"]}),
    "image_size": _choice([64]),
    "batch_size": _choice([8, 16, 32, 64, 128, 256]),
    "optimizer": _choice(["adamw", "adam", "sgd", "rmsprop"]),
    "learning_rate": _range(5e-5, 2e-2, {"optimizer": ["adamw", "adam", "rmsprop"]}, True),
    "sgd_learning_rate": _range(1e-3, 0.3, {"optimizer": "sgd"}, True),
    "weight_decay": _choice([0.0, 1e-5, 1e-4, 5e-4, 5e-3, 5e-2]),
    "loss": _choice(["cross_entropy", "focal"]),
    "focal_exponent": _range(0.5, 4.0, {"loss": "focal"}),
    "augmentation": _range(0.0, 1.0),
    "balance": _choice(["none", "weights", "oversample"]),
}


def _narrowed(gene: Plain, rule: Any) -> Plain:
    if isinstance(rule, list):
        return _choice(rule, gene["when"])
    ends = [rule["min"], rule["max"]]
    if gene["kind"] != "choice":
        return gene | {"values": ends}
    return gene | {"values": [v for v in gene["values"] if ends[0] <= v <= ends[1]] or ends}


def _genes(head: Plain) -> Plain:
    """The genes that format 1 worked out from its settings, data and plan at every start."""
    settings, plan, asked = head["settings"], head["plan"], head["settings"]["genes"]
    per_class = [counts[0] for counts in head["data"]["classes"].values()]
    rules: Plain = {"balance": ["none"]} if max(per_class) < 1.1 * min(per_class) else {}
    if not any(map(settings.get, ("max_parameters", "max_macs", "max_latency", "minimize"))):
        rules |= {"resnet_width": [1.0], "max_width": [512]}
    if "learning_rate" in asked:
        rules["sgd_learning_rate"] = asked["learning_rate"]
    rules |= asked | {"family": plan["families"], "image_size": plan["image_sizes"]}
    if not settings["pretrained"]:
        rules["frozen_stages"] = [0]
    genes = {n: _narrowed(gene, rules[n]) if n in rules else gene for n, gene in _GENES.items()}
    most = sum(per_class) // (1 if "batch_size" in asked else 4)
    batches = [size for size in genes["batch_size"]["values"] if size <= most]
    return genes | {"batch_size": _choice(batches or [min(sum(per_class), 4)])}


def _rungs(epochs: int) -> list[int]:
    lowest = 2 if epochs > 4 else 1
    steps = round(math.log(max(epochs / lowest, 1), 3) + 0.1)
    return sorted({max(lowest, round(epochs / 3**step)) for step in range(steps + 1)})


def _reference(name: str, image_size: int, head: Plain) -> Plain:
    settings, recipe = head["settings"], dict(_PAPERS[name])
    recipe |= {key: settings[key] for key in ("pretrained", "seed", "split_seed", "precision")}
    if name == "pddnet":
        recipe["network"] = recipe["network"] | {"batch_norm": not settings["pretrained"]}
    return recipe | {
        "image_size": image_size,
        "epochs": head["plan"]["epochs"],
        "data": _with_data_options(settings)["data"],
    }


def _with_data_options(holder: Plain) -> Plain:
    """For a recipe or a search's settings: format 1 knew no bursts, repeats or colour profiles."""
    off = dict.fromkeys(("group_by_time", "group_repeats", "colour_profiles"), False)
    return holder | {"data": (holder.get("data") or {}) | off}


def _head(head: Plain) -> Plain:
    head = head | {"data": head["data"] | {"reader": 1}}
    if head["command"] != "search":
        recipes = {name: _with_data_options(r) for name, r in head["settings"]["recipes"].items()}
        return {**head, **head["settings"], "recipes": recipes, "settings": {}}
    old = head["plan"]
    plan = old | {
        "genes": _genes(head),
        "rungs": _rungs(old["epochs"]),
        "starting_genomes": old["known"],
        "references": {n: _reference(n, size, head) for n, size in old["references"].items()},
        "workers_per_gpu": old.get("sharers", 1),
    }
    settings = flatten(head["settings"])
    given = [name for name, value in settings.items() if value != _DEFAULT_SETTINGS.get(name)]
    return head | {"plan": plan, "given": given, "settings": _with_data_options(head["settings"])}


def _failure(text: str | None) -> Plain | None:
    kind, _, cause = (text or "").partition(": ")
    if kind in _FAILURE_KINDS:
        return {"kind": kind, "cause": cause}
    return {"kind": "exception", "cause": text} if text else None


class FromFormat1:
    """Format 1 did not say which epoch a test was of, so this counts epochs as they go by."""

    def __init__(self) -> None:
        self._epochs: Counter[str] = Counter()
        self._folds: dict[str, int] = {}

    def upgrade(self, entry: Plain) -> Plain:
        kind, name = entry["kind"], entry.get("id", "")
        self._epochs[name] += len(entry.get("epochs", ()))
        if "new" in entry:
            self._folds[name] = entry["new"].get("fold", 0)
            recipe = _with_data_options(entry["new"]["recipe"])
            origin = "evolution" if entry["new"].get("genes") else None
            return entry | {"new": entry["new"] | {"origin": origin, "recipe": recipe}}
        if kind == "created":
            return _head(entry)
        if kind == "result":
            # No worker spent time on a job that --finish cancelled.
            cancelled = not (entry["seconds"] or entry["failure"])
            return entry | {"failure": _failure(entry["failure"]), "cancelled": cancelled}
        if kind == "tested":
            members = [{"training": name, "epoch": self._epochs[name]}]
            model = {"members": members, "fold": self._folds[name]}
            return entry | {"model": model, "predictions": f"predictions/{name}.json"}
        return entry
