"""Train on stored outputs of the frozen stages, for a few flips of each image."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import torch
from torch import Tensor

from landrace.models.build import Classifier
from landrace.train.augment import to_float
from landrace.train.device import autocast, exact_arithmetic
from landrace.train.loader import BatchLoader
from landrace.train.loop import Trainer
from landrace.train.stored import as_stored, passing_steps, stored_folder, stored_once

# The axes of a batch of pixels that each view reverses.
_FLIPS = ((), (2,), (1,), (1, 2))


class View:
    """One flip of a split, as the frozen stages give it. It is stored once if there is room."""

    def __init__(
        self,
        net: Classifier,
        images: BatchLoader,
        number: int,
        dtype: torch.dtype,
        beat: Callable[[], None],
    ) -> None:
        self._net, self._images, self._flip, self._dtype = net, images, _FLIPS[number], dtype
        self.device = images.device
        # Whatever follows them, candidates with the same frozen stages share the files.
        weights = hashlib.sha256()
        for tensor in chain.from_iterable(stage.state_dict().values() for stage in net.frozen):
            weights.update(tensor.cpu().numpy().tobytes())
        folder = stored_folder((net.frozen, weights.hexdigest()), images, dtype)
        path, steps = folder / f"view-{number}.npy", passing_steps(images)
        self._stored = stored_once(path, images, lambda: self._computed(steps), beat)

    def __len__(self) -> int:
        return len(self._images)

    def _computed(self, steps: Iterable[Tensor]) -> Iterator[Tensor]:
        for pixels in self._images.batches(steps):
            with torch.no_grad(), exact_arithmetic(), autocast(self.device, self._dtype):
                x = self._net.normalized(to_float(pixels.flip(self._flip)))
                for stage in self._net.frozen:
                    x = stage(x)
            yield as_stored(x)

    def batches(self, steps: Iterable[Tensor]) -> Iterator[Tensor]:
        return self._stored.batches(steps) if self._stored else self._computed(steps)


def random_crop(maps: Tensor, share: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The same window of each channels-last map, and where it lies, as a warp of `draw`."""
    warp = torch.zeros(2, 3)
    for axis, row in ((1, 1), (2, 0)):
        side = maps.shape[axis]
        # Any less, and the later stages would halve the map to nothing.
        length = min(side, max(4, round(share * side)))
        start = int(torch.randint(side - length + 1, (), generator=generator))
        maps = maps.narrow(axis, start, length)
        warp[row, row], warp[row, 2] = length / side, (2 * start + length) / side - 1
    return maps.contiguous(), warp


class ViewsTrainer(Trainer):
    """Each step takes one view and one crop, which also makes it cheaper."""

    def prepare(self, fresh: bool) -> None:
        def view(images: BatchLoader, number: int) -> View:
            return View(self.net, images, number, self.step.dtype, self.beat)

        self._views = [view(self.train, number) for number in range(self.recipe.views)]
        self._plain_train, self._plain_validation = self._views[0], view(self.validation, 0)

    def _batches(
        self, order: Tensor, draws: Tensor, generator: torch.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        chosen = torch.randint(len(self._views), (len(order),), generator=generator)
        batches = [view.batches(order[chosen == n]) for n, view in enumerate(self._views)]
        for number in chosen.tolist():
            maps, warp = random_crop(next(batches[number]), self.recipe.crop, generator)
            signs = torch.tensor([[-1.0 if axis in _FLIPS[number] else 1.0] for axis in (2, 1)])
            yield maps, (signs * warp).flatten().repeat(len(maps), 1).to(maps.device)
