"""What MLflow is told of a search, training or comparison of image classifiers."""

import shlex
from typing import Any

from landrace.runs.layout import COMPARISON, REPORT, SHARED_REPORT
from landrace.runs.records import Role
from landrace.runs.state import RunState
from landrace.runs.summary import Summary
from landrace.runs.training import Training
from landrace.tracking.location import ORDER_METRIC
from landrace.tracking.writer import CANDIDATE_TAG, DESCRIPTION_TAG, NAME_TAG, Writer

_CURVES = ("train_loss", "val_loss", "val_accuracy", "val_macro_f1", "val_kappa")
_AHEAD = {"winner": 4, "champion": 2}


def _title(training: Training) -> str:
    """Such as `c007 resnet basic 2-2-2-2 at 224 px`."""
    label = " + ".join(training.parents) if training.members else training.recipe.network.label
    words = dict.fromkeys([training.id, training.family, label])
    return f"{' '.join(words)} at {training.recipe.image_shape}"


def _parameters(training: Training) -> dict[str, Any]:
    recipe = training.recipe.to_dict()
    settings = {
        k: v for k, v in recipe.items() if k not in ("network", "data", "searched_on", "members")
    }
    shape = {"family": training.family, "network": training.recipe.network.label}
    return (
        settings | shape | training.shown_genes | {"parents": " ".join(training.parents) or "none"}
    )


def _final_metrics(training: Training) -> dict[str, float]:
    metrics = {"parameters": training.parameters, "macs": training.macs}
    found = metrics | {
        "epochs_trained": training.epochs,
        "train_seconds": training.seconds,
        "latency_ms": training.latency_ms,
        "cv_accuracy": training.history[-1].cv_accuracy if training.history else None,
        "cv_loss": training.history[-1].cv_loss if training.history else None,
        "micro_batches": training.replayable_recipe.micro_batches,
        "mean_val_score": training.mean_score if len(training.seeds) > 1 else None,
    }
    if test := training.test:
        for name, (low, high) in test.intervals.items():
            found |= {
                f"test_{name}": getattr(test, name),
                f"test_{name}_low": low,
                f"test_{name}_high": high,
            }
    return {name: value for name, value in found.items() if value is not None}


class ClassifierMirror(Writer[RunState]):
    """Each candidate and reference has a child run, and each that is reported a model too."""

    def _retire_if_trained_on(self, training: Training) -> None:
        """A run that has test scores and a model stays the record of those weights.

        MLflow cannot take a metric back, so the weights that follow get a run of their own.
        """
        epochs, *_, tested = (self._synced.get(training.id) or "0 False").split()
        if tested != "True" or (training.test and training.epochs == int(epochs)):
            return
        run, name = self._runs.pop(training.id), f"{training.id} at epoch {epochs}"
        self.client.update_run(run, name=name)
        self.client.set_tag(run, "role", "earlier weights")
        self.client.log_metric(run, ORDER_METRIC, -1, step=self.state.journal.length)
        self.client.set_tag(run, CANDIDATE_TAG, name)
        del self._synced[training.id]

    def _role_of(self, training: Training) -> str:
        if training is self.state.winner:
            return "winner"
        return "champion" if training in self.state.champions.values() else str(training.role)

    def _sync_training(self, training: Training, summary: Summary) -> None:
        state, name = self.state, training.id
        standing, role = state.state_of(training), self._role_of(training)
        shown = summary.models.get(training.predictions_file) if training.test else None
        parts = (
            training.epochs,
            standing,
            role,
            len(training.seeds),
            bool(shown),
            state.earlier_tested,
            bool(training.test),
        )
        if self._is_current(name, mark := " ".join(map(str, parts))):
            return
        self._retire_if_trained_on(training)
        title = f"{role.capitalize()}: " * (role != "candidate") + _title(training)
        run = self._run(name, title, training.created)
        # Times follow from the journal alone, so a point that is logged twice is stored once.
        done = int((self._synced.get(name) or "0").split()[0])
        curves = [
            (key, getattr(epoch, source), training.created + number / 1000, number)
            for number, epoch in enumerate(training.history[done:], done + 1)
            for key, source in (
                *zip(_CURVES, _CURVES, strict=True),
                ("val_score", f"val_{state.metric}"),
            )
            if getattr(epoch, source) is not None
        ]
        at = (max(training.updated, training.created), training.epochs)
        finals = [(key, value, *at) for key, value in _final_metrics(training).items()]
        order = _AHEAD.get(role, 0) + (-1 if training.val_score is None else training.val_score)
        finals.append((ORDER_METRIC, order, state.time, state.journal.length))
        tags = {"state": standing, "role": role, NAME_TAG: title}
        tags |= {"failure": str(training.failure)} if training.failure else {}
        tags |= {DESCRIPTION_TAG: shown.description} if shown else {}
        self._log(name, curves + finals, _parameters(training), tags)
        if training.test and (role != "candidate" or state.head.command == "train"):
            from landrace.tracking.evidence import log_evidence
            from landrace.tracking.registry import log_and_register

            with self._unless_refused(name):
                if shown:
                    log_evidence(self.client, state, training, run, shown, self._is_private)
                log_and_register(self.client, state, training, run)
        self._seal(name, standing, at[0], mark)

    def _sync_children(self) -> None:
        summary = Summary.read(self.state.store)
        for training in self.state.with_role(Role.CANDIDATE, Role.REFERENCE):
            self._sync_training(training, summary)

    @property
    def _is_private(self) -> bool:
        return self._embedded or self.state.start.mlflow.photographs

    def _description(self) -> str:
        state, summary = self.state, Summary.read(self.state.store)
        if not (summary.description and state.ending == "finished"):
            return ""
        paragraphs = [summary.description]
        if winner := state.winner:
            link = f"#/experiments/{self._experiment}/runs/{self._runs[winner.id]}"
            paragraphs.append(f"[The winner, its confusion matrix and its worst class]({link})")
            # A server is told the run's name, and not where it is.
            place = str(state.store) if self._embedded else state.store.name
            words = ["landrace", "export", place, "--to", f"models/{state.store.name}"]
            paragraphs.append(f"Next:\n\n    {' '.join(shlex.join(words).splitlines())}")
        return "\n\n".join(paragraphs)

    def _parent_files(self) -> dict[str, str]:
        table = f"{COMPARISON}.md"
        return {REPORT: REPORT if self._is_private else SHARED_REPORT, table: table}

    def _parent_facts(self) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        state, tags = self.state, {DESCRIPTION_TAG: self._description()}
        metrics = [("candidates", len(state.candidates), state.time, len(state.timeline))]
        if (winner := state.winner) and winner.test:
            tags["winner"] = winner.id
            for score in ("accuracy", "macro_f1"):
                value = getattr(winner.test, score)
                metrics.append((f"winner_test_{score}", value, state.time, len(state.rounds)))
        params = {
            f"data_{k}": getattr(state.head.data, k) for k in ("name", "fingerprint", "images")
        }
        params |= {k: v for k, v in state.head.settings.items() if k in ("strategy", "score")}
        return metrics, params, tags
