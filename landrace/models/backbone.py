"""A pretrained timm model as a list of blocks, under a linear head on several depths."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from landrace.models.network import Network
from landrace.recipes.families.backbone import BackboneSpec
from landrace.recipes.layers import Shape
from landrace.recipes.portfolio import backbone_named


def _whole_patches(shape: Shape, patch: int) -> Shape:
    return Shape(*(patch * max(1, round(side / patch)) for side in shape))


class _PatchStem(nn.Module):
    """A transformer's patches and positions. Images are stretched to whole patches, not cropped."""

    def __init__(self, body: Any) -> None:
        super().__init__()
        self.patches, self._add_positions = body.patch_embed, body._pos_embed

    def forward(self, images: Tensor) -> Tensor:
        if tuple(images.shape[2:]) != (size := tuple(self.patches.img_size)):
            images = functional.interpolate(images, size, mode="bilinear")
        tokens: Tensor = self._add_positions(self.patches(images))
        return tokens


def _blocks_of(body: Any, kind: str) -> list[nn.Module]:
    """The model's blocks in order. The first also holds the stem."""
    if kind == "whole":
        return [body]
    if kind == "transformer":
        stem, blocks = list[nn.Module]([_PatchStem(body)]), list(body.blocks)
    elif kind == "mobile":
        stem, blocks = [body.conv_stem, body.bn1], [b for stage in body.blocks for b in stage]
    else:
        stem, blocks = [body.stem], []
        for stage in body.stages:
            blocks += [nn.Sequential(stage.downsample, stage.blocks[0]), *stage.blocks[1:]]
    return [nn.Sequential(*stem, blocks[0]), *blocks[1:]]


def _drop_unused(module: nn.Module, used: set[nn.Module]) -> None:
    """Take out what no kept block holds, so that it is not counted, stored or exported."""
    for name, child in list(module.named_children()):
        if used.isdisjoint(child.modules()) and any(True for _ in child.parameters()):
            setattr(module, name, nn.Identity())
        elif child not in used:
            _drop_unused(child, used)


def pooled(output: Tensor) -> Tensor:
    """A block's output as one vector for each image."""
    output = output.float()
    if output.ndim == 3:
        tokens = functional.layer_norm(output, (int(output.shape[-1]),))
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1)
    return output.mean((2, 3)) if output.ndim == 4 else output


def _drop_patches(tokens: Tensor, share: float) -> Tensor:
    """Keep the class token, and other patches at random for each image."""
    order = torch.rand(tokens.shape[:2], device=tokens.device)
    order[:, 0] = -1
    kept = order.argsort(1)[:, : 1 + math.ceil((1 - share) * (tokens.shape[1] - 1))]
    return tokens.take_along_dim(kept[..., None], 1)


def _choose_attention(attention: Any, inputs: tuple[Tensor, ...]) -> None:
    """In bfloat16 on a CPU, plain matrix products take half the time of torch's fused kernel."""
    attention.fused_attn = not torch.is_autocast_enabled("cpu")


def _depthwise_forward(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """On a CPU these gradients are slow in bfloat16, and would take half of a step."""
    if not (torch.is_autocast_enabled("cpu") and torch.is_grad_enabled()):
        return nn.Conv2d.forward(conv, x)
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(conv, x.float()).to(x.dtype)


def _is_slow_depthwise(conv: nn.Module) -> bool:
    if type(conv) is not nn.Conv2d or conv.groups == 1:
        return False
    return conv.stride[0] > 1 or conv.kernel_size[0] > 3


def pretrained_blocks(
    model: str, shape: Shape, weights: Path | None
) -> tuple[Any, list[nn.Module]]:
    """timm's model without its head, and all of its blocks."""
    # timm takes a second to import, which a worker that trains no backbone should not pay.
    from landrace.models.timm_model import create_model

    kind = backbone_named(model).kind
    body = create_model(
        model, 0, _whole_patches(shape, 14) if kind == "transformer" else shape, weights
    )
    return body, _blocks_of(body, kind)


class BackboneNet(nn.Module):
    """A `Network`. Its `body` has timm's tensor names, and always runs as it does in evaluation."""

    feature_mean: Tensor
    feature_std: Tensor
    from_scratch = False
    """Set by a caller who trains it from random weights, where there are no statistics to keep."""

    def __init__(
        self, spec: BackboneSpec, classes: int, shape: Shape, weights: Path | None
    ) -> None:
        super().__init__()
        self.spec = spec
        self.body, blocks = pretrained_blocks(spec.model, shape, weights)
        # A plain list, so that these modules keep the one name each that timm gives them.
        self.blocks = blocks[: spec.kept_blocks]
        self.pretrained_cfg = self.body.pretrained_cfg
        _drop_unused(self.body, {part for block in self.blocks for part in block.modules()})
        self.body.eval().requires_grad_(False)
        for block in self.blocks[spec.frozen_blocks :]:
            block.requires_grad_(True)
        for module in self.body.modules():
            if spec.backbone.kind == "transformer" and hasattr(module, "fused_attn"):
                module.register_forward_pre_hook(_choose_attention)
            elif spec.backbone.kind == "convnext" and hasattr(module, "conv_dw"):
                # These are a hundredth of the weights, and their gradients a quarter of a step.
                module.conv_dw.requires_grad_(False)
            elif spec.backbone.kind == "mobile" and _is_slow_depthwise(module):
                module.forward = partial(_depthwise_forward, module)
        width = sum(self._width(depth) for depth in spec.head_depths)
        self.register_buffer("feature_mean", torch.zeros(width))
        self.register_buffer("feature_std", torch.ones(width))
        self.fc = nn.Linear(width, classes)

    def _width(self, depth: int) -> int:
        """Of a block's pooled output."""
        kind = self.spec.backbone.kind
        if kind == "whole":
            return int(getattr(self.body, "head_hidden_size", self.body.num_features))
        if kind == "transformer":
            return 2 * int(self.body.embed_dim)
        layers = [
            m for m in self.blocks[depth - 1].modules() if isinstance(m, nn.Conv2d | nn.Linear)
        ]
        return len(layers[-1].weight)

    def train(self, mode: bool = True) -> Self:
        """Batch norm keeps its pretrained statistics, which are what the head was fitted on."""
        super().train(mode)
        self.body.train(mode and self.from_scratch)
        return self

    def rate_scales(self, layer_decay: float) -> dict[nn.Parameter, float]:
        """The share of the learning rate for each block's parameters, the last getting all."""
        last_first = enumerate(reversed(self.blocks))
        return {p: layer_decay**below for below, block in last_first for p in block.parameters()}

    def outputs(self, x: Tensor, start: int = 0) -> Iterator[tuple[int, Tensor]]:
        """The number and output of each block after the first `start`."""
        learning = self.training and torch.is_grad_enabled()
        for depth, block in enumerate(self.blocks[start:], start + 1):
            if learning and depth == self.spec.blocks_with_all_patches + 1:
                x = _drop_patches(x, self.spec.patch_dropout)
            yield depth, (x := block(x))

    def forward_features(self, x: Tensor) -> Tensor:
        return torch.cat(
            [pooled(out) for d, out in self.outputs(x) if d in self.spec.head_depths], 1
        )

    def last_map(self) -> tuple[nn.Module, int]:
        return self.blocks[-1], self._width(self.spec.kept_blocks)

    def forward_head(self, features: Tensor) -> Tensor:
        logits: Tensor = self.fc((features - self.feature_mean) / self.feature_std)
        return logits

    def forward_cached(self, x: Tensor, early_features: Tensor) -> Tensor:
        """Logits from the stored output of the cached block, and the head's inputs up to there."""
        later = self.outputs(x, self.spec.cached_depth)
        features = [pooled(output) for depth, output in later if depth in self.spec.head_depths]
        return self.forward_head(torch.cat([early_features, *features], 1))

    @torch.no_grad()
    def class_activation(self, image: Tensor, label: int) -> Tensor | None:
        """Each place's part in one logit. The head is linear in means, so this is exact."""
        weights, maps = self.fc.weight[label] / self.feature_std, []
        for depth, output in self.outputs(image):
            if depth not in self.spec.head_depths:
                continue
            own, weights = weights[: self._width(depth)], weights[self._width(depth) :]
            if output.ndim == 3:
                tokens = functional.layer_norm(output[0, 1:], output.shape[-1:])
                maps.append((tokens @ own[len(own) // 2 :]).view(self.body.patch_embed.grid_size))
            elif output.ndim == 4:
                maps.append(torch.einsum("chw,c->hw", output[0], own))
        sized = [
            functional.interpolate(m[None, None], maps[0].shape, mode="bilinear") for m in maps
        ]
        return (total := torch.cat(sized).sum((0, 1))) - total.mean() if maps else None


def build_network(spec: BackboneSpec, classes: int, shape: Shape, weights: Path | None) -> Network:
    return BackboneNet(spec, classes, shape, weights)
