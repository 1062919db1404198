"""Any timm model, built by timm."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, cast

import timm
import torch

from landrace.models.network import Network
from landrace.models.weights import check_timm_name
from landrace.recipes.families.timm_model import TimmSpec


def build_network(spec: TimmSpec, classes: int, image_size: int, weights: Path | None) -> Network:
    check_timm_name(spec.name)
    config = timm.models.get_pretrained_cfg(spec.name)
    options: dict[str, Any] = {"img_size": image_size} if config and config.fixed_input_size else {}
    if weights:
        options["pretrained_cfg_overlay"] = {"file": str(weights), "custom_load": False}
    # Some of timm's constructors work out sizes with tensors, and expect them on the host.
    with torch.device("cpu") if torch.get_default_device().type == "cuda" else nullcontext():
        net = timm.create_model(spec.name, bool(weights), num_classes=classes, **options)
    return cast(Network, net)
