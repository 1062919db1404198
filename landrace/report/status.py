"""A run's state as plain values: what `status --json` prints."""

from statistics import stdev
from typing import Any

from landrace.core.lease import is_held, read_lease
from landrace.core.state import RunState, Training
from landrace.report.tracking import read_index
from landrace.search.history import pareto_front


def training_state(state: RunState, training: Training, live: bool = True) -> str:
    if training.failure:
        return "failed"
    if training.running_to and live and not state.ending:
        return "running"
    if training.finished:
        return "finished"
    return "stopped" if state.ending == "finished" else "paused"


def front(state: RunState, measure: str | None = None) -> list[Training]:
    """The finished candidates that none beats on both score and size, smallest first."""
    measure = measure or state.settings.get("minimize")
    finished = [c for c in state.with_role("candidate") if c.finished and measure]
    points = [(c.standing[1], c.size(measure or "")) for c in finished]
    return [finished[index] for index in pareto_front(points)]


def shown_genes(training: Training) -> dict[str, Any]:
    """The genes under the names that a recipe uses."""
    return {name.removeprefix("sgd_"): value for name, value in training.genes.items()}


def _spread(values: list[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None


def result_of(training: Training) -> dict[str, Any]:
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
        "val_score_sd": _spread([seed.val_score or 0.0 for seed in seeds]),
        "test": training.test,
        "test_accuracy_sd": _spread([seed.test["accuracy"] for seed in seeds if seed.test]),
    }


def status_of(state: RunState) -> dict[str, Any]:
    lease, index = read_lease(state.store), read_index(state)
    running = is_held(lease)
    candidates = [
        {
            "id": training.id,
            "role": training.role,
            "family": training.family,
            "network": training.recipe.network.label,
            "image_size": training.recipe.image_size,
            "parents": training.parents,
            "state": training_state(state, training, running),
            "epochs": training.epochs,
            "val_score": training.val_score,
            "val_loss": training.history[-1]["val_loss"] if training.history else None,
            "parameters": training.parameters,
            "macs": training.macs,
            "latency_ms": training.latency_ms,
            "train_seconds": training.seconds,
            "failure": training.failure,
            "genes": shown_genes(training),
            "mlflow_run_id": index.get("runs", {}).get(training.id),
        }
        for training in state.with_role("candidate", "reference")
    ]
    return {
        "state": state.ending or ("running" if running else "interrupted"),
        "reason": state.reason if state.ending == "failed" else None,
        "budget": str(state.budget) if state.budget else None,
        "spent_seconds": max(state.spent_seconds, lease.get("spent", 0)),
        "spent_epochs": state.spent_epochs,
        "tracking_uri": index.get("tracking_uri") or state.start.get("tracking_uri"),
        "score": state.metric,
        "winner": state.winner.id if state.winner else None,
        "candidates": candidates,
        "champions": {family: result_of(c) for family, c in state.champions.items()},
        "references": {r.id: result_of(r) for r in state.with_role("reference") if r.test},
        "front": [candidate.id for candidate in front(state)],
        "test_openings": len(state.rounds),
    }
