"""Optimizers and the learning-rate schedule."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from landrace.core.recipe import Recipe

WARMUP_FRACTION = 0.1
# What each optimizer keeps for a parameter, by the names that checkpoints hold.
_MOMENTS = {
    "sgd": ("momentum_buffer",),
    "rmsprop": ("square_avg", "step"),
    "adam": ("exp_avg", "exp_avg_sq", "step"),
    "adamw": ("exp_avg", "exp_avg_sq", "step"),
}
_SGD: dict[str, Any] = {"momentum": 0.9, "dampening": 0, "nesterov": False, "fused": True}
_RMSPROP: dict[str, Any] = {"alpha": 0.9, "momentum": 0, "centered": False, "foreach": True}
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "amsgrad": False, "fused": True}


class Optimizer:
    """Calls torch's kernels, since its optimizer classes spend seconds importing its compiler."""

    def __init__(self, recipe: Recipe, net: nn.Module, device: torch.device) -> None:
        self._kind, self._cuda = recipe.optimizer, device.type == "cuda"
        trained = [parameter for parameter in net.parameters() if parameter.requires_grad]
        # In the form that GradScaler reads.
        self.param_groups: list[dict[str, Any]] = [
            {"params": [p for p in trained if p.ndim > 1], "weight_decay": recipe.weight_decay},
            {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self._moments = {
            parameter: {
                name: parameter.new_zeros(()) if name == "step" else torch.zeros_like(parameter)
                for name in _MOMENTS[self._kind]
            }
            for group in self.param_groups
            for parameter in group["params"]
        }
        # A CUDA graph replays fixed addresses, so the rate has to live in a tensor there.
        rate = recipe.learning_rate
        self._rate = torch.tensor(rate, device=device) if self._cuda else rate

    def set_rate(self, rate: float) -> None:
        self._rate = self._rate.fill_(rate) if isinstance(self._rate, Tensor) else rate

    def state(self) -> dict[str, Tensor]:
        """The moments themselves, so that a checkpoint can be copied into them."""
        return {
            f"{number}/{name}": value
            for number, moments in enumerate(self._moments.values())
            for name, value in moments.items()
        }

    def zero_grad(self) -> None:
        for parameter in self._moments:
            parameter.grad = None

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            used = [parameter for parameter in group["params"] if parameter.grad is not None]
            self._update(used, lr=self._rate, weight_decay=group["weight_decay"], maximize=False)

    def _update(self, parameters: list[Tensor], **options: Any) -> None:
        gradients: list[Any] = [parameter.grad for parameter in parameters]
        moments: list[Any] = [
            [self._moments[parameter][name] for parameter in parameters]
            for name in _MOMENTS[self._kind]
        ]
        if self._kind == "sgd":
            sgd(parameters, gradients, moments[0], **_SGD, **options)
            return
        options |= {"eps": 1e-8, "capturable": self._cuda}
        if self._kind == "rmsprop":
            squares, steps = moments
            rmsprop(parameters, gradients, squares, [], [], steps, **_RMSPROP, **options)
        else:
            means, squares, steps = moments
            options["decoupled_weight_decay"] = self._kind == "adamw"
            adam(parameters, gradients, means, squares, [], steps, **_ADAM, **options)


def scheduled_rate(recipe: Recipe, step: int, steps_per_epoch: int) -> float:
    """A linear warm-up, then a cosine to zero over the recipe's full epochs."""
    total = recipe.epochs * steps_per_epoch
    warmup = max(1, min(round(WARMUP_FRACTION * total), 5 * steps_per_epoch))
    if step < warmup:
        return recipe.learning_rate * (step + 1) / warmup
    return recipe.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
