"""A model folder, loaded: classify images and score labelled ones."""

import json
import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load_file

from landrace.config import load_recipe
from landrace.core.errors import InputError, some
from landrace.core.machine import Progress, no_progress
from landrace.core.recipe import DataOptions
from landrace.data.augment import to_float
from landrace.data.cache import in_parallel
from landrace.data.images import (
    Pixels,
    UnreadableImageError,
    files_below,
    is_image_name,
    open_image,
    to_square,
)
from landrace.models.build import build
from landrace.report.folder import RECIPE, SEEN, WEIGHTS, read_info
from landrace.train.device import best_device, exact_arithmetic

Source = str | Path | IO[bytes]
_BATCH = 16


def image_files(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """Files as they are, and the images in or below each folder."""
    files = []
    for path in map(Path, paths):
        found = (
            [str(path / f) for f in files_below(path) if is_image_name(f)]
            if path.is_dir()
            else None
        )
        if found == []:
            raise InputError(f"{path} holds no images.")
        files += found or [str(path)]
    return files


class Model:
    def __init__(self, folder: str | os.PathLike[str], gpu: bool = True) -> None:
        self.folder = Path(folder).expanduser()
        self.info = read_info(self.folder)
        self.classes: list[str] = self.info["classes"]
        self.recipe = load_recipe(self.folder / RECIPE)
        self._device = best_device(gpu)
        self.net = build(self.recipe, len(self.classes), device=self._device).eval()
        try:
            self.net.load_state_dict(load_file(self.folder / WEIGHTS))
        except (OSError, SafetensorError, RuntimeError):
            raise InputError(
                f"{self.folder / WEIGHTS} is missing, damaged or not the network of {RECIPE}. "
                "Export the model again."
            ) from None

    @torch.no_grad()
    def probabilities(self, pixels: Pixels) -> NDArray[np.float32]:
        """Calibrated probabilities for uint8 images shaped (count, side, side, 3)."""
        with exact_arithmetic():
            batches = torch.from_numpy(pixels).split(_BATCH)
            logits = torch.cat([self.net(to_float(batch.to(self._device))) for batch in batches])
        result: NDArray[np.float32] = (logits / self.info["temperature"]).softmax(1).cpu().numpy()
        return result

    def read(self, sources: Iterable[Source]) -> Iterator[NDArray[np.float32] | str]:
        """For each image its probabilities, or the reason that it cannot be read."""

        def square(source: Source) -> Pixels | str:
            try:
                return to_square(open_image(source), self.recipe.image_size)
            except UnreadableImageError as error:
                return str(error)

        squares = in_parallel(square, sources)
        while batch := list(islice(squares, _BATCH)):
            good = [pixels for pixels in batch if not isinstance(pixels, str)]
            answers = iter(self.probabilities(np.stack(good)) if good else ())
            yield from (item if isinstance(item, str) else next(answers) for item in batch)

    def answer(self, found: NDArray[np.float32] | str, top: int = 3) -> dict[str, Any]:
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
        files = image_files([paths] if isinstance(paths, str | os.PathLike) else paths)
        answers = zip(files, self.read(files), strict=True)
        return [{"path": file} | self.answer(found, top) for file, found in answers]

    def evaluate(
        self,
        data: str | os.PathLike[str],
        options: DataOptions | None = None,
        split: str | None = None,
        progress: Progress = no_progress,
    ) -> dict[str, Any]:
        """The full metrics on labelled images, less those that the model was trained on.

        With `split`, only that split of the data, drawn as the recipe drew it.
        """
        from landrace.data.dataset import load_dataset, read_dataset
        from landrace.train.metrics import full_metrics, intervals

        location, options = os.fspath(data), options or self.recipe.data
        if split:
            dataset = load_dataset(location, options, self.recipe.split_seed, progress)
        else:
            dataset = read_dataset(location, options, progress)
        seen = {
            name: set(ids) for name, ids in json.loads((self.folder / SEEN).read_bytes()).items()
        }
        trained = {sample.group for sample in dataset.samples if sample.identity in seen["train"]}
        asked = dataset.part(split) if split else dataset.samples
        unseen = [sample for sample in asked if sample.group not in trained]
        number = {name: index for index, name in enumerate(self.classes)}
        samples = [sample for sample in unseen if sample.label in number and not sample.left_out]
        unknown = sorted({sample.label for sample in unseen} - number.keys())
        if not samples:
            raise InputError(
                f"{location}: none of its classes ({some(unknown)}) is one of the model's "
                f"({some(self.classes)})."
                if unknown
                else f"{location}: the model was trained on all of these images, so none is left."
            )
        rows = []
        for sample, found in zip(samples, self.read(s.entry.file for s in samples), strict=True):
            if isinstance(found, str):
                raise InputError(f"{sample.entry.file} changed while it was being read.")
            rows.append(found)
            progress("Classifying", len(rows), len(samples))
        labels, odds = np.array([number[sample.label] for sample in samples]), np.array(rows)
        groups = np.array([sample.group for sample in samples])
        return full_metrics(labels, odds, self.classes) | {
            "intervals": intervals(labels, odds.argmax(1), groups, len(self.classes)),
            "left_out": {
                "trained_on": len(asked) - len(unseen),
                "unknown_class": sum(sample.label not in number for sample in unseen),
                "conflicting_labels": sum(bool(s.left_out) and s.label in number for s in unseen),
                "unreadable": len(dataset.skipped),
            },
            "unknown_classes": unknown,
            "validated_on": sum(sample.identity in seen["validation"] for sample in samples),
        }
