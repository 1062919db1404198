"""A teacher's patch features, which a student's last feature map learns to predict."""

import errno
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from landrace.models.build import Classifier, build
from landrace.recipes.recipe import Recipe
from landrace.train.augment import to_float
from landrace.train.device import autocast, compute_type, exact_arithmetic
from landrace.train.loader import BatchLoader
from landrace.train.stored import as_stored, passing_steps, stored_folder, stored_once

COMPONENTS = 128
_IMAGES_FOR_COMPONENTS = 256


def _patch_maps(teacher: Classifier, images: BatchLoader, dtype: torch.dtype) -> Iterator[Tensor]:
    """The last block's patches, averaged two by two, for each batch. Channels come last."""
    rows, columns = teacher.net.body.patch_embed.grid_size
    for pixels in images.batches(passing_steps(images)):
        with exact_arithmetic(), autocast(images.device, dtype):
            tokens = nn.Sequential(*teacher.net.blocks)(teacher.normalized(to_float(pixels)))
        patches = functional.layer_norm(tokens[:, -rows * columns :].float(), tokens.shape[-1:])
        maps = patches.mT.unflatten(2, (rows, columns))
        halved = functional.adaptive_avg_pool2d(maps, ((rows + 1) // 2, (columns + 1) // 2))
        yield halved.permute(0, 2, 3, 1)


def principal_components(sample: Tensor) -> Callable[[Tensor], Tensor]:
    """Projects rows like these on their main directions, to a mean square of one."""
    mean, std = sample.mean(0), sample.std(0).clamp(min=1e-6)
    values, directions = torch.linalg.eigh(((sample - mean) / std).T.cov().cpu())
    scale = values[-COMPONENTS:].mean().clamp(min=1e-6).sqrt()
    kept = (directions[:, -COMPONENTS:] / scale).to(sample.device)
    return lambda rows: (rows - mean) / std @ kept


def _targets(
    teacher: Recipe, weights: Path, images: BatchLoader, dtype: torch.dtype
) -> Iterator[Tensor]:
    maps = _patch_maps(build(teacher, 1, weights, images.device).eval(), images, dtype)
    # Rows are in the order of their pixels' hashes, so the first are a fair sample.
    first = list(islice(maps, _IMAGES_FOR_COMPONENTS // len(passing_steps(images)[0])))
    project = principal_components(torch.cat(first).flatten(0, 2))
    for part in chain(first, maps):
        yield as_stored(project(part).permute(0, 3, 1, 2))


@torch.no_grad()
def teacher_targets(
    recipe: Recipe, weights: Path, images: BatchLoader, beat: Callable[[], None]
) -> BatchLoader:
    """A loader of the teacher's map of each image. A node computes them once for all students."""
    dtype = compute_type(recipe.precision, images.device)
    folder = stored_folder((recipe.teacher, weights.stat().st_size), images, dtype)
    compute = partial(_targets, recipe.teacher_recipe, weights, images, dtype)
    if not (targets := stored_once(folder / "teacher.npy", images, compute, beat)):
        raise OSError(errno.ENOSPC, "No room for a teacher's features", str(folder))
    return targets


class Student(nn.Module):
    """A classifier in training, which also predicts its teacher's maps from its own last one."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier
        layer, channels = classifier.net.last_map()
        self._last: list[Tensor] = []
        layer.register_forward_hook(self._keep)
        self.projection = nn.Linear(channels, COMPONENTS).to(classifier.mean.device)
        # A random one would begin by wrecking a pretrained map whose values are large.
        nn.init.zeros_(self.projection.weight)

    def _keep(self, layer: nn.Module, inputs: object, output: Tensor) -> None:
        self._last[:] = [output]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The logits, and the predicted maps."""
        logits = self.classifier(*inputs)
        return logits, self.projection(self._last.pop().permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def teacher_losses(predicted: Tensor, targets: Tensor) -> Tensor:
    """For each image, the mean squared error over the places of the student's map."""
    sized = functional.adaptive_avg_pool2d(targets, (predicted.shape[2], predicted.shape[3]))
    return (predicted.float() - sized).square().mean((1, 2, 3))
