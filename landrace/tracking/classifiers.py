"""What MLflow is told of a search, training or comparison of image classifiers."""

from typing import Any

from landrace.runs.layout import COMPARISON, REPORT, SHARED_REPORT
from landrace.runs.records import Role
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.tracking.writer import CANDIDATE_TAG, Writer

_CURVES = ("train_loss", "val_loss", "val_accuracy", "val_macro_f1")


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
        self.client.set_tag(run, CANDIDATE_TAG, name)
        del self._synced[training.id]

    def _sync_training(self, training: Training) -> None:
        state, name = self.state, training.id
        standing = state.state_of(training)
        title = "winner" if training is state.winner else str(training.role)
        title = (
            "champion" if title == "candidate" and training in state.champions.values() else title
        )
        mark = f"{training.epochs} {standing} {title} {len(training.seeds)} {bool(training.test)}"
        if self._is_current(name, mark):
            return
        self._retire_if_trained_on(training)
        run = self._run(name, f"{name} {training.family}", training.created)
        # Times follow from the journal alone, so a point that is logged twice is stored once.
        done = int((self._synced.get(name) or "0").split()[0])
        curves = [
            (key, getattr(epoch, source), training.created + number / 1000, number)
            for number, epoch in enumerate(training.history[done:], done + 1)
            for key, source in (
                *zip(_CURVES, _CURVES, strict=True),
                ("val_score", f"val_{state.metric}"),
            )
        ]
        at = (max(training.updated, training.created), training.epochs)
        finals = [(key, value, *at) for key, value in _final_metrics(training).items()]
        tags = {"state": standing, "role": title} | (
            {"failure": training.failure} if training.failure else {}
        )
        self._log(name, curves + finals, _parameters(training), tags)
        if training.test and (title != "candidate" or state.head.command == "train"):
            from landrace.tracking.registry import log_and_register

            with self._unless_refused(name):
                log_and_register(self.client, state, training, run)
        self._seal(name, standing, at[0], mark)

    def _sync_children(self) -> None:
        for training in self.state.with_role(Role.CANDIDATE, Role.REFERENCE):
            self._sync_training(training)

    def _parent_files(self) -> dict[str, str]:
        table, private = f"{COMPARISON}.md", self._embedded or self.state.start.mlflow.photographs
        return {REPORT: REPORT if private else SHARED_REPORT, table: table}

    def _parent_facts(self) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        state, tags = self.state, {}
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
