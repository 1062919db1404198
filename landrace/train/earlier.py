"""Start a network from an earlier model's weights."""

from pathlib import Path

import torch
from safetensors.torch import load_file

from landrace.models.build import Classifier
from landrace.runs.earlier import EarlierModel


def continue_from(
    net: Classifier, classes: list[str], network: str, model: EarlierModel, weights: Path
) -> None:
    """A class that the earlier model knows keeps its row of the head. A new one gets their mean."""
    stored, prefix = load_file(weights), model.tensor_prefix(network)
    head = net.net.get_classifier() if hasattr(net.net, "get_classifier") else net.net.fc
    # A distilled timm model has two heads.
    in_head = set(torch.nn.ModuleList(head if isinstance(head, tuple) else [head]).parameters())
    rows = {name: number for number, name in enumerate(model.classes)}
    order = [rows.get(name, -1) for name in classes]
    tensors = {name: stored[prefix + name] for name in net.state_dict()}
    for name in (name for name, parameter in net.named_parameters() if parameter in in_head):
        tensors[name] = torch.cat([tensors[name], tensors[name].mean(0, keepdim=True)])[order]
    net.load_state_dict(tensors)
