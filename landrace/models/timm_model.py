"""Any timm model, built by timm."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

import timm
import torch

from landrace.models.network import Network
from landrace.models.weights import check_timm_name
from landrace.recipes.families.timm_model import TimmSpec
from landrace.recipes.layers import Shape


def size_arguments(name: str, shape: Shape) -> dict[str, Any]:
    """For a model that is built for one size of image."""
    config = timm.models.get_pretrained_cfg(name)
    size = shape.height if shape.height == shape.width else tuple(shape)
    return {"img_size": size} if config and config.fixed_input_size else {}


def create_model(name: str, classes: int, shape: Shape, weights: Path | None) -> Any:
    """timm's model for images of this shape, with the weights of a file."""
    check_timm_name(name)
    options = size_arguments(name, shape)
    if weights:
        options["pretrained_cfg_overlay"] = {"file": str(weights), "custom_load": False}
    # Some of timm's constructors work out sizes with tensors, and expect them on the host.
    with torch.device("cpu") if torch.get_default_device().type == "cuda" else nullcontext():
        return timm.create_model(name, bool(weights), num_classes=classes, **options)


def build_network(spec: TimmSpec, classes: int, shape: Shape, weights: Path | None) -> Network:
    return cast(Network, create_model(spec.name, classes, shape, weights))
