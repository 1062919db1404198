"""Train one recipe, an epoch at a time."""

import math
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed, nn

from landrace.metrics.calibration import fit_temperature
from landrace.metrics.scores import Grades, validation_scores
from landrace.models.build import build
from landrace.models.speed import SETTLING_IMAGES
from landrace.recipes.recipe import Recipe
from landrace.runs.checkpoints import model_weights
from landrace.runs.records import Epoch
from landrace.train.augment import draw, plain_input
from landrace.train.device import autocast, exact_arithmetic, worker_rank
from landrace.train.faults import DivergedError
from landrace.train.loader import Batches, BatchLoader
from landrace.train.losses import class_weights, epoch_batches
from landrace.train.optimizers import optimizer_tensors, restore_optimizer, scheduled_rate, set_rate
from landrace.train.step import Step
from landrace.util.seeds import derive_seed

_SCALER_STATE = ("scale", "_growth_tracker")
_PROJECTION = "projection/"


def _no_beat() -> None:
    return None


def joined(parts: Iterable[Tensor], rows: int, beat: Callable[[], None]) -> NDArray[np.float32]:
    """Filled in place, since small tensors kept between large ones would stop the heap's reuse."""
    whole, done = torch.empty(0), 0
    for part in parts:
        whole = whole if done else part.new_empty((rows, part.shape[1]), dtype=torch.float32)
        whole[done : (done := done + len(part))] = part
        beat()
    return whole.cpu().numpy()


@torch.no_grad()
def logits_of(
    net: nn.Module,
    loader: Batches,
    batch_size: int,
    dtype: torch.dtype = torch.float32,
    beat: Callable[[], None] = _no_beat,
) -> NDArray[np.float32]:
    """The logits of every image of a split, in order."""
    net.eval()
    batches = loader.batches(torch.arange(len(loader)).split(batch_size))
    with exact_arithmetic(), autocast(loader.device, dtype):
        return joined((net(plain_input(pixels)) for pixels in batches), len(loader), beat)


class Trainer:
    """Every random draw follows from the seed and the epoch, so a pause changes nothing."""

    grades: Grades = None

    def __init__(
        self,
        recipe: Recipe,
        classes: int,
        train: BatchLoader,
        validation: BatchLoader,
        weights: Path | None,
        micro_batches: int = 1,
        beat: Callable[[], None] = _no_beat,
    ) -> None:
        self.recipe, self.train, self.validation, self.beat = recipe, train, validation, beat
        self.teacher_targets: BatchLoader | None = None
        """Of the training images. A recipe with a teacher needs them before its first epoch."""
        self._plain_train: Batches = train
        self._plain_validation: Batches = validation
        torch.manual_seed(derive_seed(recipe.seed, "network"))
        self.net = build(recipe, classes, weights, train.device)
        balance = class_weights(recipe, train.labels, classes)
        self.step = Step(recipe, self.net, balance, micro_batches)
        self.history: list[Epoch] = []
        self.validation_logits: NDArray[np.float32]
        """After the latest epoch."""

    def prepare(self, fresh: bool) -> None:
        """Whatever has to come between building or restoring the network and its next epoch."""

    def run_epoch(self) -> Epoch:
        """Train the next epoch, and score it on the validation split."""
        started = perf_counter()
        loss = self.train_epoch(len(self.history))
        per_pass = max(2, self.recipe.batch_size // self.step.micro_batches)
        batch_size = per_pass * (4 if self.train.device.type == "cuda" else 1)
        self._settle_batch_norm(4 * per_pass)
        logits = self.validation_logits = self._validate(batch_size)
        if not (math.isfinite(loss) and np.isfinite(logits).all()):
            raise DivergedError(f"the loss became NaN or infinite in epoch {len(self.history) + 1}")
        labels = self.validation.labels.numpy()
        self.history.append(
            Epoch(
                train_loss=loss,
                **validation_scores(labels, logits, self.grades),
                temperature=fit_temperature(labels, logits),
                seconds=perf_counter() - started,
                micro_batches=self.step.micro_batches,
            )
        )
        return self.history[-1]

    def _validate(self, batch_size: int) -> NDArray[np.float32]:
        return logits_of(self.net, self._plain_validation, batch_size, self.step.dtype, self.beat)

    def _draws(self, order: Tensor, generator: torch.Generator) -> Tensor:
        """What a step needs for each image of an epoch besides the image and its label."""
        return draw(order.numel(), self.recipe.augmentation, generator).view(*order.shape, -1)

    def _batches(
        self, order: Tensor, draws: Tensor, generator: torch.Generator
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each step's images, and its draws."""
        return zip(self.train.batches(order), draws, strict=True)

    def train_epoch(self, epoch: int) -> float:
        """One pass over the training split. Returns the mean loss."""
        recipe, step, device = self.recipe, self.step, self.train.device
        generator = torch.Generator().manual_seed(derive_seed(recipe.seed, "order", epoch))
        order = epoch_batches(recipe, self.train.labels, generator)
        draws = self._draws(order, generator)
        rank, step.batch_images = worker_rank(), order.shape[1]
        order, draws = (tensor.tensor_split(step.workers, 1)[rank] for tensor in (order, draws))
        labels, draws = self.train.labels[order].to(device), draws.contiguous().to(device)

        torch.manual_seed(derive_seed(recipe.seed, "noise", epoch, rank))
        self.net.train()
        step.loss_sum.zero_()
        targets = self.teacher_targets.batches(order) if self.teacher_targets else None
        for number, (pixels, drawn) in enumerate(self._batches(order, draws, generator)):
            set_rate(
                step.optimizer, scheduled_rate(recipe, epoch * len(order) + number, len(order))
            )
            step(pixels, labels[number], drawn, *([next(targets)] if targets else []))
            self.beat()
        if step.workers > 1:
            distributed.all_reduce(step.loss_sum)
        return step.loss_sum.item() / len(order) / step.workers

    @torch.no_grad()
    def _settle_batch_norm(self, batch_size: int) -> None:
        """Measure batch norm's statistics on plain training images, with the weights as they are.

        Running averages lag far behind while the rate is high, and a rung would judge the lag.
        """
        learning = (module for module in self.net.train().modules() if module.training)
        norms = [m for m in learning if isinstance(m, nn.modules.batchnorm._BatchNorm)]
        if not norms:
            return
        # For a trial of one epoch, the larger sample would cost a quarter more.
        last = len(self.history) + 1 == self.recipe.epochs > 1
        generator = torch.Generator().manual_seed(derive_seed(self.recipe.seed, "batch norm"))
        # Drawn as the batches are, since oversampling shifts the statistics.
        chosen = epoch_batches(self.recipe, self.train.labels, generator).flatten()
        chosen = chosen[: SETTLING_IMAGES * (4 if last else 1)]
        self.net.eval()
        for norm in norms:
            norm.reset_running_stats()
            norm.train().momentum = None
        with autocast(self.train.device, self.step.dtype):
            for pixels in self._plain_train.batches(
                chosen.tensor_split(max(1, len(chosen) // batch_size))
            ):
                self.net(plain_input(pixels))
                self.beat()
        for norm in norms:
            norm.momentum = 0.1

    def state(self) -> dict[str, Tensor]:
        """A copy of the weights and, until the last epoch, of the optimizer's moments."""
        tensors = {f"model/{name}": value for name, value in self.net.state_dict().items()}
        if len(self.history) < self.recipe.epochs:
            moments = optimizer_tensors(self.step.optimizer)
            tensors |= {f"optimizer/{name}": value for name, value in moments.items()}
            tensors |= self.step.projection.state_dict(prefix=_PROJECTION)
            scaler = self.step.scaler.state_dict()
            tensors |= {f"scaler/{k}": torch.tensor(scaler[k]) for k in _SCALER_STATE if scaler}
        return {
            name: value.detach().clone(memory_format=torch.contiguous_format)
            for name, value in tensors.items()
        }

    def restore(self, tensors: dict[str, Tensor], history: list[Epoch]) -> None:
        """Go on from what `state` gave."""
        self.net.load_state_dict(model_weights(tensors))
        own = self.step.projection.state_dict()
        self.step.projection.load_state_dict({name: tensors[_PROJECTION + name] for name in own})
        prefix = "optimizer/"
        moments = {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}
        restore_optimizer(self.step.optimizer, moments)
        if "scaler/scale" in tensors and (scaler := self.step.scaler.state_dict()):
            kept = {name: tensors[f"scaler/{name}"].item() for name in _SCALER_STATE}
            self.step.scaler.load_state_dict(scaler | kept)
        self.history = list(history)
