"""A recipe or a model folder as a torch module."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import nn

from landrace.data.images import Pixels
from landrace.deploy.folder import (
    FAMILIARITY,
    INFO,
    RECIPE,
    WEIGHTS,
    ModelInfo,
    damaged,
    read_checked,
)
from landrace.deploy.runtime import Outputs
from landrace.models.build import Ensemble, build, build_model
from landrace.models.familiarity import Answering, Familiarity
from landrace.models.weights import find_weights
from landrace.recipes.recipe import Recipe
from landrace.train.augment import to_float
from landrace.train.device import best_device, exact_arithmetic
from landrace.util.errors import InputError

_BATCH = 16


def _plausible(weight: torch.Tensor) -> bool:
    """Random bytes read as floats are soon NaN or enormous, which trained weights never are."""
    return bool((weight.abs() < 1e20).all())


def trained_module(
    recipe: Recipe, folder: Path, info: ModelInfo, device: torch.device | None = None
) -> nn.Module:
    """With the folder's weights, ready to predict."""
    net = build_model(recipe, len(info.classes), device).eval()
    try:
        weights = load(read_checked(folder, WEIGHTS, info))
    except SafetensorError:
        raise damaged(folder / WEIGHTS) from None
    if WEIGHTS not in info.checksums and not all(map(_plausible, weights.values())):
        raise damaged(folder / WEIGHTS)
    try:
        net.load_state_dict(weights)
    except RuntimeError:
        raise InputError(
            f"{folder / WEIGHTS} is not the network that {RECIPE} and {INFO} describe. "
            "Export the model again."
        ) from None
    return net


def fresh_module(recipe: Recipe, classes: int, pretrained: bool) -> nn.Module:
    """Without pretrained weights, nothing is frozen."""
    networks = []
    for own in recipe.networks:
        if pretrained and own.pretrained:
            networks.append(build(own, classes, find_weights(own.network.weights)))
        else:
            (made := build(own.unfrozen, classes)).net.from_scratch = True
            networks.append(made.requires_grad_(True).train())
    return Ensemble(networks) if recipe.members else networks[0]


class TorchNetwork:
    """Call it with uint8 images shaped (count, height, width, 3)."""

    def __init__(self, recipe: Recipe, folder: Path, info: ModelInfo, gpu: bool) -> None:
        self.device, familiarity = best_device(gpu), None
        self.net = trained_module(recipe, folder, info, self.device)
        if info.familiar_images:
            familiarity = Familiarity(load(read_checked(folder, FAMILIARITY, info))).to(self.device)
        self.answering = Answering(self.net, info.temperature, familiarity).eval()

    @torch.no_grad()
    def __call__(self, pixels: Pixels) -> Outputs:
        with exact_arithmetic():
            batches = torch.from_numpy(pixels).split(_BATCH)
            parts = [self.answering(to_float(batch.to(self.device))) for batch in batches]
        return Outputs(*(np.asarray(torch.cat(own).cpu()) for own in zip(*parts, strict=True)))
