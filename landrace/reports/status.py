"""A run's state as plain values: what `status --json` prints."""

from dataclasses import asdict
from statistics import stdev
from typing import Any

from landrace.reports.spending import standing_of
from landrace.runs.records import Role
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.tracking.location import read_index


def _deviation(values: list[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None


def result_of(training: Training) -> dict[str, Any]:
    """A champion's or reference's scores, over its seeds."""
    seeds = training.seeds
    return {
        "candidate": training.id,
        "network": training.recipe.network.label,
        "image_size": training.recipe.image_size,
        "epochs": training.epochs,
        "parameters": training.parameters,
        "val_score": training.val_score,
        "seeds": len(seeds),
        "mean_val_score": training.mean_score,
        "val_score_sd": _deviation([seed.val_score or 0.0 for seed in seeds]),
        "test": training.test and asdict(training.test),
        "test_accuracy_sd": _deviation([seed.test.accuracy for seed in seeds if seed.test]),
    }


def _against_earlier(state: RunState) -> dict[str, Any] | None:
    if not (state.earlier_tested and state.winner):
        return None
    from landrace.metrics.earlier import compared_with_earlier

    comparison = compared_with_earlier(state, state.winner)
    return asdict(comparison) if comparison else None


def _new_occasion(state: RunState) -> dict[str, Any] | None:
    if not (state.head.data.near_training and state.winner):
        return None
    from landrace.metrics.occasion import new_occasion

    estimate = new_occasion(state, state.winner)
    return asdict(estimate) if estimate else None


def status_of(state: RunState) -> dict[str, Any]:
    standing = standing_of(state, index := read_index(state))
    running = standing["state"] == "running"
    candidates = [
        {
            "id": training.id,
            "role": str(training.role),
            "family": training.family,
            "network": training.recipe.network.label,
            "image_size": training.recipe.image_size,
            "parents": list(training.parents),
            "state": state.state_of(training, running),
            "epochs": training.epochs,
            "val_score": training.val_score,
            "val_loss": training.history[-1].val_loss if training.history else None,
            "parameters": training.parameters,
            "macs": training.macs,
            "latency_ms": training.latency_ms,
            "train_seconds": training.seconds,
            "origin": training.origin and str(training.origin),
            "cv_accuracy": training.history[-1].cv_accuracy if training.history else None,
            "failure": training.failure and str(training.failure),
            "genes": training.shown_genes,
            "mlflow_run_id": index.get("runs", {}).get(training.id),
        }
        for training in state.with_role(Role.CANDIDATE, Role.REFERENCE)
    ]
    return standing | {
        "score": state.metric,
        "winner": state.winner.id if state.winner else None,
        "best_single": state.best_single.id if state.best_single else None,
        "candidates": candidates,
        "champions": {family: result_of(c) for family, c in state.champions.items()},
        "references": {r.id: result_of(r) for r in state.references if r.test},
        "earlier": _against_earlier(state),
        "new_occasion": _new_occasion(state),
        "front": [candidate.id for candidate in state.front()],
        "test_openings": len(state.rounds),
    }
