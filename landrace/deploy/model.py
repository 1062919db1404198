"""A model folder, loaded: classify images and score labelled ones."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load

from landrace.data.cache import in_parallel
from landrace.data.files import files_below, images_among
from landrace.data.images import Pixels, Source, UnreadableImageError, read_pixels
from landrace.deploy.folder import (
    INFO,
    RECIPE,
    WEIGHTS,
    damaged,
    read_checked,
    read_info,
    read_recipe,
)
from landrace.models.build import build_model
from landrace.train.augment import to_float
from landrace.train.device import best_device, exact_arithmetic
from landrace.util.errors import InputError, some
from landrace.util.machine import Progress, no_progress

_BATCH = 16


def image_files(paths: Iterable[str | os.PathLike[str]]) -> tuple[list[str], list[str]]:
    """Files as they are and the images in or below each folder, and then the other files there."""
    images, others = [], []
    for path in map(Path, paths):
        if not path.is_dir():
            images.append(str(path))
            continue
        files = [str(path / file) for file in files_below(path)]
        if not (found := images_among(files)):
            raise InputError(
                f"{path} holds no images" + f", only {some(files, 3)}" * bool(files) + "."
            )
        images += found
        others += sorted({*files} - {*found})
    return images, others


def _plausible(weight: torch.Tensor) -> bool:
    """Random bytes read as floats are soon NaN or enormous, which trained weights never are."""
    return bool((weight.abs() < 1e20).all())


class Model:
    """What `landrace.load_model` gives. `net` is its torch module."""

    def __init__(self, folder: str | os.PathLike[str], gpu: bool = True) -> None:
        self.folder = Path(folder).expanduser()
        self.info = read_info(self.folder)
        self.classes: list[str] = self.info.classes
        self.recipe = read_recipe(self.folder, self.info)
        self._device = best_device(gpu)
        self.net = build_model(self.recipe, len(self.classes), device=self._device).eval()
        try:
            weights = load(read_checked(self.folder, WEIGHTS, self.info))
        except SafetensorError:
            raise damaged(self.folder / WEIGHTS) from None
        if WEIGHTS not in self.info.checksums and not all(map(_plausible, weights.values())):
            raise damaged(self.folder / WEIGHTS)
        try:
            self.net.load_state_dict(weights)
        except RuntimeError:
            raise InputError(
                f"{self.folder / WEIGHTS} is not the network that {RECIPE} and {INFO} describe. "
                "Export the model again."
            ) from None

    @torch.no_grad()
    def probabilities(self, pixels: Pixels) -> NDArray[np.float32]:
        """Calibrated probabilities for uint8 images shaped (count, height, width, 3)."""
        with exact_arithmetic():
            batches = torch.from_numpy(pixels).split(_BATCH)
            logits = torch.cat([self.net(to_float(batch.to(self._device))) for batch in batches])
        result: NDArray[np.float32] = (logits / self.info.temperature).softmax(1).cpu().numpy()
        if not np.isfinite(result).all():
            raise damaged(self.folder / WEIGHTS)
        return result

    def read(self, sources: Iterable[Source]) -> Iterator[NDArray[np.float32] | str]:
        """For each image its probabilities, or the reason that it cannot be read."""

        def pixels_of(source: Source) -> Pixels | str:
            try:
                return read_pixels(
                    source, self.recipe.image_shape, self.recipe.data.colour_profiles
                )
            except UnreadableImageError as error:
                return str(error)

        images = in_parallel(pixels_of, sources)
        while batch := list(islice(images, _BATCH)):
            good = [pixels for pixels in batch if not isinstance(pixels, str)]
            answers = iter(self.probabilities(np.stack(good)) if good else ())
            yield from (item if isinstance(item, str) else next(answers) for item in batch)

    def answer(self, found: NDArray[np.float32] | str, top: int = 3) -> dict[str, Any]:
        """One item of `read`, in the form that `predict` gives."""
        if isinstance(found, str):
            return {"label": None, "confidence": None, "top": [], "error": found}
        best = [
            {"label": self.classes[index], "confidence": float(found[index])}
            for index in np.argsort(-found, kind="stable")[:top]
        ]
        return best[0] | {"top": best}

    def predict(
        self, paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], top: int = 3
    ) -> list[dict[str, Any]]:
        """For each image its `path`, `label`, `confidence` and `top` classes, or its `error`."""
        files, _ = image_files([paths] if isinstance(paths, str | os.PathLike) else paths)
        answers = zip(files, self.read(files), strict=True)
        return [{"path": file} | self.answer(found, top) for file, found in answers]

    def evaluate(
        self,
        data: str | os.PathLike[str],
        split: str | None = None,
        *,
        new_groups: bool = False,
        progress: Progress = no_progress,
        **settings: Any,
    ) -> dict[str, Any]:
        """The full metrics on labelled images, less those that the model was trained on.

        `settings` change how the recipe read and grouped its data. `split` scores only that split.
        `new_groups` says that a group with the name of a training group is not the same group.
        """
        from landrace.deploy.evaluation import evaluate

        return evaluate(self, os.fspath(data), split, settings, new_groups, progress)
