"""A model folder, loaded: classify images and score labelled ones."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from landrace.data.cache import in_parallel
from landrace.data.files import files_below, images_among
from landrace.data.images import Pixels, Source, UnreadableImageError, read_pixels
from landrace.deploy.folder import ONNX, WEIGHTS, damaged, file_checksum, read_info, read_recipe
from landrace.deploy.runtime import OnnxNetwork, Outputs
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import Recipe
from landrace.util.errors import InputError, some
from landrace.util.machine import Progress, cores, no_progress

if TYPE_CHECKING:
    from torch import nn

    from landrace.deploy.module import TorchNetwork

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]
_BATCH = 16
# For fewer, loading torch takes longer than a GPU saves.
_IMAGES_FOR_A_GPU = 500


class Answer(NamedTuple):
    """For one image."""

    probabilities: NDArray[np.float32]
    familiar: bool | None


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


class Model:
    """What `landrace.load_model` gives. It runs its ONNX file, unless that is not as exported."""

    def __init__(self, folder: str | os.PathLike[str], gpu: bool = True) -> None:
        self.folder, self._gpu = Path(folder).expanduser(), gpu
        self.info = info = read_info(self.folder)
        self.classes: list[str] = info.classes
        with ThreadPoolExecutor(2) as threads:
            weights, onnx = (threads.submit(self._is_intact, name) for name in (WEIGHTS, ONNX))
            if WEIGHTS in info.checksums and not weights.result():
                raise damaged(self.folder / WEIGHTS)
            self._has_onnx = onnx.result()
        self._onnx = cache(lambda threads: OnnxNetwork(self.folder / ONNX, threads))
        if not self._has_onnx:
            # Loading the weights is the only check that some folders allow.
            self.net.eval()

    def _is_intact(self, name: str) -> bool:
        return file_checksum(self.folder / name) == self.info.checksums.get(name, "")

    @cached_property
    def recipe(self) -> Recipe:
        return read_recipe(self.folder, self.info)

    @cached_property
    def _in_torch(self) -> "TorchNetwork":
        from landrace.deploy.module import TorchNetwork

        return TorchNetwork(self.recipe, self.folder, self.info, self._gpu)

    @property
    def net(self) -> "nn.Module":
        """Its torch module."""
        return self._in_torch.net

    def _needs_torch(self, images: int) -> bool:
        may_pay = self._gpu and images >= _IMAGES_FOR_A_GPU and shutil.which("nvidia-smi")
        on_a_gpu = may_pay and find_spec("torch") and self._in_torch.device.type == "cuda"
        return bool(on_a_gpu or not self._has_onnx)

    def _answers(
        self, network: Callable[[Pixels], Outputs], batch: list[Pixels | str]
    ) -> list[Answer | str]:
        good = [pixels for pixels in batch if not isinstance(pixels, str)]
        odds, familiar = network(np.stack(good)) if good else Outputs(np.empty(0, np.float32))
        if not np.isfinite(odds).all():
            raise damaged(self.folder / WEIGHTS)
        answers = map(Answer, odds, [None] * len(odds) if familiar is None else familiar.tolist())
        return [item if isinstance(item, str) else next(answers) for item in batch]

    def read(self, sources: Sequence[Source]) -> Iterator[Answer | str]:
        """For each image its answer, or the reason that it cannot be read."""
        steps = self.info.preprocessing
        shape, profiles = Shape(steps.height, steps.width), steps.colour_profiles
        applied = self.recipe.data.colour_profiles if profiles is None else profiles

        def pixels_of(source: Source) -> Pixels | str:
            try:
                return read_pixels(source, shape, applied)
            except UnreadableImageError as error:
                return str(error)

        if self._needs_torch(len(sources)):
            images = in_parallel(pixels_of, sources)
            while batch := list(islice(images, _BATCH)):
                yield from self._answers(self._in_torch, batch)
            return
        # An image for each core is quicker than every core on each image.
        network = self._onnx(cores() if len(sources) == 1 else 1)
        yield from in_parallel(lambda one: self._answers(network, [pixels_of(one)])[0], sources)

    def answer(self, found: Answer | str, top: int = 3) -> dict[str, Any]:
        """One item of `read`, in the form that `predict` gives."""
        if isinstance(found, str):
            return {"label": None, "confidence": None, "familiar": None, "top": [], "error": found}
        best = [
            {"label": self.classes[index], "confidence": float(found.probabilities[index])}
            for index in np.argsort(-found.probabilities, kind="stable")[:top]
        ]
        return best[0] | {"familiar": found.familiar, "top": best}

    def predict(self, paths: Paths, top: int = 3) -> list[dict[str, Any]]:
        """Each image's `path`, `label`, `confidence`, `familiar` and `top`, or its `error`."""
        files, _ = image_files([paths] if isinstance(paths, str | os.PathLike) else paths)
        answers = zip(files, self.read(files), strict=True)
        return [{"path": file} | self.answer(found, top) for file, found in answers]

    def to_label(self, paths: Paths, count: int, top: int = 3) -> list[dict[str, Any]]:
        """The images that are most worth labelling next, as `predict` gives them."""
        from landrace.deploy.labelling import worth_labelling

        return worth_labelling(self, self.predict(paths, max(2, top)), count)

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
