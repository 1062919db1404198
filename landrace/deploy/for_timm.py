"""The two files from which timm loads a model by itself, where it has such a network."""

import json
from pathlib import Path

from safetensors.numpy import load_file, save

from landrace.deploy.folder import TIMM_CONFIG, TIMM_WEIGHTS, WEIGHTS, ModelInfo
from landrace.models.timm_model import size_arguments
from landrace.recipes.recipe import Recipe


def write_timm_files(recipe: Recipe, info: ModelInfo, folder: Path) -> None:
    form = recipe.network.in_timm()
    assert form
    weights, (architecture, arguments) = load_file(folder / WEIGHTS), form
    own = {name[4:]: tensor for name, tensor in weights.items() if name.startswith("net.")}
    (folder / TIMM_WEIGHTS).write_bytes(save(own))
    reading = {
        "input_size": [3, *recipe.image_shape],
        "mean": weights["mean"].ravel().tolist(),
        "std": weights["std"].ravel().tolist(),
        "interpolation": "bilinear",
        "crop_mode": "squash",
        "crop_pct": 1.0,
        "num_classes": len(info.classes),
    }
    config = {
        "architecture": architecture.split(".")[0],
        "num_classes": len(info.classes),
        "label_names": info.classes,
        "model_args": arguments | size_arguments(architecture, recipe.image_shape),
        "pretrained_cfg": reading,
    }
    (folder / TIMM_CONFIG).write_text(json.dumps(config, indent=2) + "\n")
