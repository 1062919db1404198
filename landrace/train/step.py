"""One optimizer step: eager, in micro-batches, across workers, or replayed as a CUDA graph."""

from functools import lru_cache

import torch
from torch import Tensor, distributed

from landrace.core.recipe import Recipe
from landrace.core.specs import TimmSpec
from landrace.data.augment import augment, to_float
from landrace.models.build import Classifier
from landrace.train.device import autocast, compute_type
from landrace.train.losses import image_losses
from landrace.train.optimizers import Optimizer

# Lazy state, such as cuDNN's plans, must exist before a graph is captured.
_STEPS_BEFORE_CAPTURE = 2


@lru_cache(maxsize=8)
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    # One for the process, since cuBLAS keeps a workspace for every stream it meets.
    return torch.cuda.Stream(device)


class Step:
    def __init__(
        self, recipe: Recipe, net: Classifier, weights: Tensor, micro_batches: int = 1
    ) -> None:
        self.recipe, self.net, self.micro_batches = recipe, net, micro_batches
        self.device = net.mean.device
        self.dtype = compute_type(recipe.precision, self.device)
        self.optimizer = Optimizer(recipe, net, self.device)
        self.workers = distributed.get_world_size() if distributed.is_initialized() else 1
        for parameter in net.parameters() if self.workers > 1 else ():
            # GPUs of different models draw different weights from one seed.
            first = parameter.detach().contiguous()
            distributed.broadcast(first, 0)
            parameter.detach().copy_(first)
        self.loss_sum = torch.zeros((), device=self.device)
        self._weights = weights.to(self.device)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.dtype == torch.float16)
        self.graphed = (
            self.device.type == "cuda"
            and self.workers == 1
            and self.dtype != torch.float16
            # A timm model may branch on its data, which a graph cannot replay.
            and not isinstance(recipe.network, TimmSpec)
        )
        self._graph: torch.cuda.CUDAGraph | None = None
        self._inputs: list[Tensor] = []
        self._eager_steps = 0

    def __call__(self, *inputs: Tensor) -> None:
        """Train on uint8 images, their labels and their augmentation draws."""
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

    def _eager(self, pixels: Tensor, labels: Tensor, draws: Tensor) -> None:
        self.optimizer.zero_grad()
        parts = (tensor.tensor_split(self.micro_batches) for tensor in (pixels, labels, draws))
        for part, part_labels, part_draws in zip(*parts, strict=True):
            images = augment(part, part_draws) if self.recipe.augmentation else to_float(part)
            with autocast(self.device, self.dtype):
                logits = self.net(images)
            loss = image_losses(self.recipe, logits, part_labels, self._weights).sum() / len(labels)
            self.scaler.scale(loss).backward()
            self.loss_sum += loss.detach()
        if self.workers > 1:
            self._average_gradients(len(labels))
        self.scaler.step(self.optimizer)  # type: ignore[arg-type]
        self.scaler.update()

    def _average_gradients(self, images: int) -> None:
        """Weigh each worker by its images, since a batch may not divide evenly among them."""
        gradients = [p.grad for p in self.net.parameters() if p.grad is not None]
        flat = torch.cat([*(g.flatten() for g in gradients), self.loss_sum.new_ones(1)]) * images
        distributed.all_reduce(flat)
        means = (flat[:-1] / flat[-1]).split([gradient.numel() for gradient in gradients])
        for gradient, mean in zip(gradients, means, strict=True):
            gradient.copy_(mean.view(gradient.shape))
