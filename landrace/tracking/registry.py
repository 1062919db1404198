"""Register a tested model, and move an alias to it if it has earned that."""

import re
from collections.abc import Callable
from math import sqrt
from statistics import stdev
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException

from landrace.metrics.earlier import compared_with_earlier
from landrace.runs.records import Role
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.tracking.logged_model import MODEL_TAG, WEIGHTS_TAG, log_model
from landrace.util.errors import LandraceError
from landrace.util.seeds import digest
from landrace.util.text import note_text

CHAMPION, WINNER = "champion", "winner"
Tags = dict[str, str]
# A version that does not say how many seeds it had is given the benefit of the doubt.
_MOST_SEEDS = 5
_MISSING = ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE", "NOT_FOUND")


def _plain(text: str) -> str:
    return re.sub(r"[^\w.-]+", "-", text).strip("-")


def winner_name(state: RunState) -> str:
    """Such as `beans` or `coffee-severity`. It stays the same as photographs are added."""
    data = state.head.data
    own = _plain(f"{data.name}-{data.predicts}" if data.predicts else data.name)
    return state.start.mlflow.model_name or own or "data"


def model_name(state: RunState, training: Training) -> str:
    """Such as `beans-1a2b3c-resnet`."""
    data = state.head.data
    base = state.start.mlflow.model_name or f"{_plain(data.name)}-{data.fingerprint[:6]}"
    kind = f"paper-{training.id}" if training.role is Role.REFERENCE else training.family
    # In Unity Catalog's names a dot divides the parts, and a timm model's name has one.
    return f"{base}-{kind.replace('.', '_') if base.count('.') == 2 else kind}"


def _unless_missing(fetch: Any, *arguments: str) -> Any:
    try:
        return fetch(*arguments)
    except MlflowException as error:
        if error.error_code not in _MISSING:
            raise
        return None


def _version(client: Any, name: str, about: str, run: str, model: str, tags: Tags) -> Any:
    if mlflow.get_registry_uri().startswith(("databricks-uc", "uc:")) and name.count(".") != 2:
        raise LandraceError(
            "Unity Catalog needs a name in three parts. "
            "Give mlflow.model_name=CATALOG.SCHEMA.NAME, or mlflow.register=false."
        )
    if not _unless_missing(client.get_registered_model, name):
        client.create_registered_model(name, description=about)
    # Databricks can search versions only by their name.
    quote = '"' if "'" in name else "'"
    for own in client.search_model_versions(f"name={quote}{name}{quote}"):
        if own.run_id == run:
            for key, value in tags.items():
                client.set_model_version_tag(name, own.version, key, value)
            return own
    return client.create_model_version(name, f"models:/{model}", run, tags, model_id=model)


def _contest(client: Any, entry: Any, alias: str, objection: Callable[[Tags], str]) -> None:
    holder = _unless_missing(client.get_model_version_by_alias, entry.name, alias)
    if holder and str(holder.version) == str(entry.version):
        return
    if why := holder and objection(holder.tags):
        text = f"Version {holder.version} keeps the alias {alias}, since {why}"
        client.update_model_version(entry.name, entry.version, text)
    else:
        client.set_registered_model_alias(entry.name, alias, entry.version)
        if f"keeps the alias {alias}, since" in (entry.description or ""):
            client.update_model_version(entry.name, entry.version, "")


def _on_unseen_images(state: RunState, training: Training, holder: Tags) -> str:
    """Why a model of other data does not take the holder's place, or nothing."""
    earlier, comparison = state.head.earlier, compared_with_earlier(state, training)
    if not (earlier and comparison and earlier.name == holder.get("weights")):
        return "the two were not compared. To compare them, give that model's folder to --from."
    if not {*earlier.classes} <= {*state.classes}:
        return "this model lacks some of its classes."
    return f"this one is no better. {comparison}" * (
        comparison.accuracy <= comparison.earlier_accuracy
    )


def log_and_register(client: Any, state: RunState, training: Training, run: str) -> None:
    """A winner is registered twice: as its family's champion, and under the data's own name."""
    wins = training is state.winner or state.head.command == "train"
    title = f"{WINNER}-" * wins + f"{training.id}-{training.family}"
    again = f"-round-{len(state.rounds)}" * (len(state.rounds) > 1)
    logged = log_model(client, state, training, run, title + again)
    if not state.start.mlflow.register:
        return
    scores = [seed.val_score or 0.0 for seed in training.seeds]
    tags = {
        "data_and_score": f"{state.head.data.fingerprint} {state.metric}",
        "val_score": repr(training.mean_score),
        "seeds": str(len(scores)),
        "val_score_sd": repr(stdev(scores) if scores[1:] else 0.0),
        "weights": logged[WEIGHTS_TAG],
        "search": digest(state.head.id),
    }

    def on_validation(holder: Tags) -> str:
        if holder.get("data_and_score") != tags["data_and_score"]:
            return "it was scored on other data or by another measure."
        return "it validated as well." * (
            not _beats(tags, holder, state.head.data.totals.validation)
        )

    def as_winner(holder: Tags) -> str:
        if holder.get("search") == tags["search"]:
            # The extended search has weighed its earlier winner against this one.
            return ""
        same = holder.get("data_and_score") == tags["data_and_score"]
        return on_validation(holder) if same else _on_unseen_images(state, training, holder)

    about = f"One family's best. The best of all is {note_text(winner_name(state))}@{WINNER}."
    entry = _version(client, model_name(state, training), about, run, logged[MODEL_TAG], tags)
    _contest(client, entry, CHAMPION, on_validation)
    if wins:
        about = f"The winner of each search. Load the best of them by the alias {WINNER}."
        entry = _version(client, winner_name(state), about, run, logged[MODEL_TAG], tags)
        _contest(client, entry, WINNER, as_winner)


def _beats(new: dict[str, str], holder: dict[str, str], validation_images: int) -> bool:
    """A mean over fewer seeds than the holder's must lead it by two standard errors."""
    score, seeds = float(holder["val_score"]), int(holder.get("seeds", _MOST_SEEDS))
    lead = float(new["val_score"]) - score
    if int(new["seeds"]) >= seeds:
        return lead > 0
    # A few seeds can agree by chance, so the spread is at least that of scoring so few images.
    variance = max(
        float(holder.get("val_score_sd", 0)) ** 2, score * (1 - score) / validation_images
    )
    return lead > 2 * sqrt(variance * (1 / int(new["seeds"]) + 1 / seeds))
