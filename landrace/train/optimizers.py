"""Optimizers and the learning-rate schedule."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from landrace.recipes.recipe import Recipe

WARMUP_FRACTION = 0.1


def make_optimizer(recipe: Recipe, net: nn.Module, device: torch.device) -> torch.optim.Optimizer:
    """Weights decay, and biases and batch norm do not. Set its rate with `set_rate`."""
    trained = [parameter for parameter in net.parameters() if parameter.requires_grad]
    decaying: list[Any] = [module for module in net.modules() if hasattr(module, "rate_scales")]
    scales = decaying[0].rate_scales(recipe.layer_decay) if decaying else {}
    groups: list[dict[str, Any]] = [
        {
            "params": [p for p in trained if (p.ndim > 1, scales.get(p, 1)) == (decays, scale)],
            "weight_decay": recipe.weight_decay * decays,
            "rate_scale": scale,
        }
        for scale in sorted({scales.get(parameter, 1) for parameter in trained})
        for decays in (True, False)
    ]
    cuda = device.type == "cuda"
    for group in groups:
        # A CUDA graph replays fixed addresses, so there the rate has to live in a tensor.
        group["lr"] = (
            torch.tensor(recipe.learning_rate, device=device) if cuda else recipe.learning_rate
        )
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, fused=True)
    if recipe.optimizer == "rmsprop":
        return torch.optim.RMSprop(groups, alpha=0.9, foreach=True, capturable=cuda)
    kind = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
    return kind(groups, fused=True, capturable=cuda)


def set_rate(optimizer: torch.optim.Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        own = rate * group["rate_scale"]
        group["lr"] = group["lr"].fill_(own) if isinstance(group["lr"], Tensor) else own


def optimizer_tensors(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    """Its moments and step counts, by the number of their parameter."""
    state = optimizer.state_dict()["state"]
    return {f"{number}/{name}": value for number in state for name, value in state[number].items()}


def restore_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    """`load_state_dict` would keep the file's layout, and fused kernels need the parameter's."""
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    for key, value in tensors.items():
        number, name = key.split("/")
        parameter = parameters[int(number)]
        if name == "step":
            on_host = not (optimizer.defaults.get("fused") or optimizer.defaults["capturable"])
            optimizer.state[parameter][name] = value.to("cpu" if on_host else parameter.device)
        else:
            optimizer.state[parameter][name] = torch.empty_like(parameter).copy_(value)


def scheduled_rate(recipe: Recipe, step: int, steps_per_epoch: int) -> float:
    """A linear warm-up, then a cosine to zero over the recipe's full epochs."""
    total = recipe.epochs * steps_per_epoch
    warmup = max(1, min(round(WARMUP_FRACTION * total), 5 * steps_per_epoch))
    if step < warmup:
        return recipe.learning_rate * (step + 1) / warmup
    return recipe.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2
