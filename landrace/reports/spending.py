"""What a run has spent, and how it stands, whatever it trains."""

from typing import Any

from landrace.runs.base_state import BaseState
from landrace.runs.lease import is_held, read_lease
from landrace.util.units import Spent, duration


def cost_text(gpu_seconds: float, price: float | None) -> str:
    hours = gpu_seconds / 3600
    text = f"{hours:,.{1 if hours >= 1 else 2}f} GPU hours"
    return f"{text}, costing {hours * price:,.2f} at {price:g} each" if price else text


def budget_line(state: BaseState, spent: Spent) -> str:
    """How much of the budget is used, about how long the rest will take, and any GPU hours."""
    budget, gpus = state.budget, state.start.gpus
    cost = f"; {cost_text(spent.gpu_seconds, state.start.gpu_price)}" * (spent.gpu_seconds > 0)
    if budget is None:
        return f"{duration(spent.seconds)} spent{cost}"
    left = budget.amount - budget.used(spent)
    if budget.unit == "seconds":
        return f"{duration(spent.seconds)} of {budget} used, {duration(left)} left{cost}"
    if budget.timed:
        time = duration(left / budget.pace(gpus))
        return f"{duration(spent.seconds)} spent, {time} left of {budget}{cost}"
    done = state.epochs_done
    time = duration(spent.seconds * (budget.amount - done) / done) if done else "unknown time"
    return f"{done} of {budget.amount:.0f} epochs used, about {time} left{cost}"


def stop_lines(state: BaseState) -> list[str]:
    return [f"It ended early, since {state.stopped_because}."] * bool(state.stopped_because)


def standing_of(state: BaseState, index: dict[str, Any]) -> dict[str, Any]:
    """The part of `status --json` that every kind of run has. `index` has MLflow's ids."""
    lease = read_lease(state.store)
    spent, price = state.spent_with(lease), state.start.gpu_price
    return {
        "state": state.ending or ("running" if is_held(lease) else "interrupted"),
        "reason": state.ended.reason if state.ended and state.ending == "failed" else None,
        "stopped_because": state.stopped_because or None,
        "budget": str(state.budget) if state.budget else None,
        "spent_seconds": spent.seconds,
        "spent_epochs": spent.epochs,
        "gpu_hours": spent.gpu_seconds / 3600,
        "cost": price and price * spent.gpu_seconds / 3600,
        "tracking_uri": index.get("tracking_uri") or state.start.tracking_uri,
    }
