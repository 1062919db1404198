"""A teacher's patch features, which a student's last feature map learns to predict."""

import errno
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from landrace.models.build import Classifier, build
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.portfolio import backbone_named
from landrace.recipes.recipe import Recipe
from landrace.train.augment import to_float
from landrace.train.device import autocast, compute_type, exact_arithmetic
from landrace.train.loader import BatchLoader
from landrace.train.stored import (
    as_stored,
    locked,
    passing_steps,
    store_rows,
    stored_folder,
    stored_loader,
)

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


@torch.no_grad()
def teacher_targets(
    recipe: Recipe, weights: Path, images: BatchLoader, beat: Callable[[], None]
) -> BatchLoader:
    """A loader of the teacher's map of each image. A node computes them once for all students."""
    dtype, blocks = (
        compute_type(recipe.precision, images.device),
        backbone_named(recipe.teacher).blocks,
    )
    folder = stored_folder((recipe.teacher, weights.stat().st_size), images, dtype)
    path = folder / "teacher.npy"
    with locked(folder, beat):
        if not path.exists():
            spec = BackboneSpec(recipe.teacher, blocks, 0, (blocks,))
            own = Recipe(spec, image_size=recipe.image_size, aspect_ratio=recipe.aspect_ratio)
            maps = _patch_maps(build(own, 1, weights, images.device).eval(), images, dtype)
            # Rows are in the order of their pixels' hashes, so the first are a fair sample.
            first = list(islice(maps, _IMAGES_FOR_COMPONENTS // len(passing_steps(images)[0])))
            project = principal_components(torch.cat(first).flatten(0, 2))
            parts = (as_stored(project(part).permute(0, 3, 1, 2)) for part in chain(first, maps))
            if not store_rows(path, len(images), parts, beat):
                raise OSError(errno.ENOSPC, "No room for a teacher's features", str(folder))
    targets = stored_loader(path, images)
    assert targets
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
