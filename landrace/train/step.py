"""One optimizer step: eager, in micro-batches, across workers, or replayed as a CUDA graph."""

from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from landrace.models.build import Classifier
from landrace.recipes.recipe import Recipe
from landrace.train.augment import augment, plain_input, warped
from landrace.train.device import autocast, compute_type, worker_count
from landrace.train.losses import image_losses
from landrace.train.optimizers import make_optimizer
from landrace.train.teacher import Student, teacher_losses

# Lazy state, such as cuDNN's plans, must exist before a graph is captured.
_STEPS_BEFORE_CAPTURE = 2


@lru_cache(maxsize=8)
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    # One for the process, since cuBLAS keeps a workspace for every stream it meets.
    return torch.cuda.Stream(device)


class Step:
    """A network with its optimizer. Calling it trains on one batch."""

    def __init__(
        self, recipe: Recipe, net: Classifier, weights: Tensor, micro_batches: int = 1
    ) -> None:
        self.recipe, self.net, self.micro_batches = recipe, net, micro_batches
        self.device = net.mean.device
        self.dtype = compute_type(recipe.precision, self.device)
        student = Student(net) if recipe.teacher_weight else None
        self._trained: nn.Module = student or net
        self.projection = student.projection if student else nn.Identity()
        """What a training with a teacher learns besides the network."""
        self.optimizer = make_optimizer(recipe, self._trained, self.device)
        self.workers, static = worker_count(), recipe.family.static_graph
        self._model: Any = self._trained
        if self.workers > 1:
            # Each worker measures batch norm's statistics afresh, so those need not be sent.
            self._model = DistributedDataParallel(
                self._trained, broadcast_buffers=False, find_unused_parameters=not static
            )
        self.batch_images: int | None = None
        """Those of all workers together, where a batch may not divide evenly among them."""
        self.loss_sum = torch.zeros((), device=self.device)
        self._weights = weights.to(self.device)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        cuda = self.device.type == "cuda"
        self.graphed = cuda and static and self.workers == 1 and self.dtype != torch.float16
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._eager_steps = 0

    def __call__(self, *inputs: Tensor) -> None:
        """Train on uint8 images, their labels, their augmentation draws and any teacher's maps."""
        if not self.graphed:
            self._eager(*inputs)
            return
        if self._graph is None and self._eager_steps == _STEPS_BEFORE_CAPTURE:
            self._capture(inputs)
        if self._graph is None:
            self._eager_steps += 1
            side, main = _capture_stream(self.device), torch.cuda.current_stream()
            side.wait_stream(main)
            with torch.cuda.stream(side):
                self._eager(*inputs)
            main.wait_stream(side)
            return
        for fixed, fresh in zip(self._inputs, inputs, strict=True):
            fixed.copy_(fresh)
        self._graph.replay()

    def _capture(self, inputs: tuple[Tensor, ...]) -> None:
        self._inputs = [tensor.clone() for tensor in inputs]
        self.optimizer.zero_grad()
        graph = torch.cuda.CUDAGraph()
        stream = _capture_stream(self.device)
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._eager(*self._inputs)
        self._graph = graph

    def _inputs_of(self, pixels: Tensor, draws: Tensor) -> tuple[Tensor, ...]:
        if self.recipe.family.screened and pixels.dtype != torch.uint8:
            # A backbone's cached output, which comes with its early features in place of draws.
            return pixels, draws
        return (augment(pixels, draws) if self.recipe.augmentation else plain_input(pixels),)

    def _losses(self, pixels: Tensor, labels: Tensor, draws: Tensor, *taught: Tensor) -> Tensor:
        recipe, inputs = self.recipe, self._inputs_of(pixels, draws)
        with autocast(self.device, self.dtype):
            outputs = self._model(*inputs)
        if not recipe.teacher_weight:
            return image_losses(recipe, outputs, labels, self._weights)
        (logits, predicted), (stored,) = outputs, taught
        targets = stored.view(torch.bfloat16).permute(0, 3, 1, 2).float()
        targets = warped(targets, draws) if recipe.augmentation or recipe.views else targets
        own = image_losses(recipe, logits, labels, self._weights)
        return own + recipe.teacher_weight * teacher_losses(predicted, targets)

    def _eager(self, *inputs: Tensor) -> None:
        self.optimizer.zero_grad()
        # Gradients are averaged over the workers, so each divides by the mean share of the batch.
        share = (self.batch_images or len(inputs[0])) / self.workers
        parts = (tensor.tensor_split(self.micro_batches) for tensor in inputs)
        for number, part in enumerate(zip(*parts, strict=True), 1):
            accumulating = self.workers > 1 and number < self.micro_batches
            with self._model.no_sync() if accumulating else nullcontext():
                loss = self._losses(*part).sum() / share
                self.scaler.scale(loss).backward()
            self.loss_sum += loss.detach()
        if self.recipe.max_gradient_norm:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self._trained.parameters(), self.recipe.max_gradient_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
