"""Train a backbone: fit its head on frozen features, and fine-tune from there."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from landrace.metrics.doubts import most_doubtful
from landrace.recipes.families.backbone import BackboneSpec
from landrace.runs.predictions import Doubt
from landrace.runs.records import Epoch
from landrace.train.device import autocast, exact_arithmetic
from landrace.train.explain import picture
from landrace.train.features import FeatureCache
from landrace.train.head import Head, fit_head
from landrace.train.loop import Trainer, joined


class BackboneTrainer(Trainer):
    """Without augmentation the frozen blocks always give the same, so they run only once."""

    def prepare(self, fresh: bool) -> None:
        """Call this before the first epoch. A `fresh` network still needs its head."""
        spec: BackboneSpec = self.net.net.spec
        self._spec = spec
        self._head: Head | None = None
        caches = [
            FeatureCache(self.net, s, self.step.dtype, self.beat, self.recipe.starts_from)
            for s in (self.train, self.validation)
        ]
        train, validation = caches
        depth = 0 if self.recipe.augmentation else spec.cached_depth
        if spec.is_probe:
            # A fine-tune is likely to follow, unless this is a probe on a sample.
            later = [d for d in spec.backbone.cached_depths if d < spec.kept_blocks]
            for cache in caches:
                cache.fill(spec.kept_blocks, [] if self.recipe.max_images else later)
            self._validation_features = validation.pooled(spec.head_depths)
            self._forward_seconds = train.forward_seconds
            self._fit_head(train)
            return
        stored = [depth] if depth else []
        if fresh:
            train.fill(spec.kept_blocks, stored)
            self._fit_head(train)
        self._early_features: list[Tensor] = []
        for cache in caches if depth else ():
            cache.fill(depth, stored)
        if (outputs := train.outputs(depth)) and (validation_outputs := validation.outputs(depth)):
            self.train, self.validation = outputs, validation_outputs
            early = [each for each in spec.head_depths if each <= depth]
            self._early_features = [cache.pooled(early) for cache in caches]

    @torch.no_grad()
    def _fit_head(self, cache: FeatureCache) -> None:
        net, features = self.net.net, cache.pooled(self._spec.head_depths)
        labels, groups, classes = self.train.labels, self.train.groups, len(net.fc.bias)
        penalty = None if self._spec.is_probe else self._spec.backbone.starting_penalty
        bursts = self.train.bursts if self._spec.is_probe else None
        head = self._head = fit_head(features, labels, groups, classes, penalty, bursts)
        net.feature_mean.copy_(head.mean)
        net.feature_std.copy_(head.std)
        net.fc.weight.copy_(head.weight)
        net.fc.bias.copy_(head.bias)

    def run_epoch(self) -> Epoch:
        epoch = super().run_epoch()
        if self._spec.is_probe and (head := self._head):
            epoch = replace(epoch, cv_accuracy=head.cv_accuracy, cv_loss=head.cv_loss)
            seconds = self._forward_seconds
            self.history[-1] = replace(epoch, forward_seconds=seconds, burst_drop=head.burst_drop)
        return self.history[-1]

    def doubts(self) -> list[Doubt] | None:
        """Of a probe: the training images whose held-out answers most contradict their labels."""
        if not (self._spec.is_probe and self._head):
            return None
        found = most_doubtful(self.train.rows, self.train.labels.numpy(), self._head.cv_logits)
        for doubt in found:
            position = torch.from_numpy(np.flatnonzero(self.train.rows == doubt.row))
            doubt.picture = picture(next(self.train.batches([position]))[0], None)
        return found

    def train_epoch(self, epoch: int) -> float:
        """A probe's head is already fitted, and its loss is that of the held-out answers."""
        return (
            self._head.cv_loss if self._spec.is_probe and self._head else super().train_epoch(epoch)
        )

    def _draws(self, order: Tensor, generator: torch.Generator) -> Tensor:
        return (
            self._early_features[0][order]
            if self._early_features
            else super()._draws(order, generator)
        )

    @torch.no_grad()
    def _validate(self, batch_size: int) -> NDArray[np.float32]:
        device = self.validation.device
        if self._spec.is_probe:
            return np.asarray(self.net.net.forward_head(self._validation_features.to(device)).cpu())
        if not self._early_features:
            return super()._validate(batch_size)
        steps = torch.arange(len(self.validation)).split(batch_size)
        batches = zip(steps, self.validation.batches(steps), strict=True)
        early = self._early_features[1]
        with exact_arithmetic(), autocast(device, self.step.dtype):
            parts = (self.net(stored, early[rows].to(device)) for rows, stored in batches)
            return joined(parts, len(early), self.beat)
