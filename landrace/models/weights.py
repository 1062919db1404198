"""Find ImageNet weights: in the user's folder, in the hub's cache, or by download."""

import os
from pathlib import Path

from safetensors import SafetensorError, safe_open

from landrace.recipes.portfolio import PORTFOLIO, backbone_named
from landrace.util.errors import InputError

_FILE = "model.safetensors"
# Listed here so that finding them need not import timm.
_LICENCES = {
    "resnet18.a1_in1k": "apache-2.0",
    "resnet50.a1_in1k": "apache-2.0",
    "vgg16.tv_in1k": "bsd-3-clause",
    **dict.fromkeys(PORTFOLIO, "apache-2.0"),
}


def check_timm_name(name: str) -> None:
    import timm

    if not timm.is_model(name):
        close = timm.list_models(f"{name[:6]}*")[:5]
        hint = f" Similar names: {', '.join(close)}." if close else ""
        raise InputError(f"{name} is neither a landrace family nor a timm model.{hint}")


def hub_entry(name: str) -> tuple[str, str]:
    """The Hugging Face repository of a timm model's weights, and their licence."""
    if name in _LICENCES:
        return f"timm/{name}", _LICENCES[name]
    import timm

    check_timm_name(name)
    config = timm.models.get_pretrained_cfg(name) if timm.is_model_pretrained(name) else None
    if config is None or not config.hf_hub_id:
        raise InputError(f"timm has no pretrained weights for {name}. Set pretrained=false.")
    return config.hf_hub_id, config.license or "not stated"


def find_weights(name: str) -> Path:
    """Weights that are already on this machine are used without any network request."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository = hub_entry(name)[0]
    supplied = f"{repository.split('/')[-1]}.safetensors"
    folder = os.environ.get("LANDRACE_WEIGHTS")
    try:
        if folder and Path(folder, supplied).is_file():
            path = Path(folder, supplied)
        elif isinstance(cached := try_to_load_from_cache(repository, _FILE), str):
            path = Path(cached)
        else:
            path = Path(hf_hub_download(repository, _FILE))
    except Exception as error:  # The hub's client raises errors of three libraries.
        raise InputError(
            f"The pretrained weights {name} could not be downloaded ({type(error).__name__}). "
            f"Save https://huggingface.co/{repository}/resolve/main/{_FILE} as {supplied} in a "
            "folder and set LANDRACE_WEIGHTS to that folder, or train from scratch with "
            "--set pretrained=false."
        ) from None
    try:
        safe_open(path, "np")
    except SafetensorError:
        raise InputError(f"{path} is damaged. Delete it and fetch it again.") from None
    return path.absolute()


if __name__ == "__main__":
    # Fetches a default search's weights ahead, so that no search spends its budget on them.
    for known in _LICENCES:
        if not backbone_named(known).needs_gpu:
            find_weights(known)
