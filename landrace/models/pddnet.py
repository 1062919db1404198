"""PDD-Net: a VGG trunk, a dense block and pyramid pooling (Alghamdi and Turki, 2023)."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from landrace.models.network import Network, pretrained_tensors, strongest
from landrace.recipes.families.pddnet import (
    VGG16_CONVOLUTIONS,
    PddNetSpec,
    pool_count,
    pyramid_windows,
)
from landrace.recipes.layers import Shape

FTS_THRESHOLD = -0.2
_VGG16_INDEXES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))


class FlattenTSwish(nn.Module):
    """The paper's activation: Swish above zero and flat below, lowered by a threshold."""

    def forward(self, x: Tensor) -> Tensor:
        return functional.silu(x.relu()) + FTS_THRESHOLD


def _unit(
    spec: PddNetSpec, inputs: int, outputs: int, kernel: int, stage: int = 5
) -> nn.Sequential:
    norm = spec.has_batch_norm(stage)
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=not norm)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return nn.Sequential(
        conv,
        nn.BatchNorm2d(outputs) if norm else nn.Identity(),
        FlattenTSwish() if spec.activation == "fts" else nn.ReLU(),
    )


def sliding_max(x: Tensor, window: int) -> Tensor:
    """Max-pool at stride one and keep the map's size."""
    pooled = functional.max_pool2d(x, window, 1, window // 2)
    return pooled if window % 2 else pooled[:, :, 1:, 1:]


class PddNet(nn.Module):
    """A `Network` whose stages are those of its VGG trunk."""

    def __init__(self, spec: PddNetSpec, classes: int, shape: Shape) -> None:
        super().__init__()
        pools, channels = pool_count(min(shape)), 3
        self.trunk = nn.Sequential()
        for stage, outputs in enumerate(spec.stage_channels):
            units: list[nn.Sequential] = []
            for _ in range(spec.convolutions[stage]):
                units.append(_unit(spec, channels, outputs, 3, stage))
                channels = outputs
            if stage < pools:
                # Both activations are monotonic, so pooling first gives the same for less work.
                units[-1].insert(2, nn.MaxPool2d(2))
            self.trunk.append(nn.Sequential(*units))
        self.stages: list[nn.Module] = list(self.trunk)
        trunk = channels
        self.dense = nn.ModuleList()
        for _ in range(spec.dense_layers):
            self.dense.append(_unit(spec, channels, spec.growth, 3))
            channels += spec.growth
        self.windows = pyramid_windows(min(shape) >> pools)
        self.pyramid = _unit(spec, 3 * channels, trunk, 1) if spec.pyramid else None
        self.joined = nn.Identity()
        self.fc = nn.Linear(channels + trunk * spec.pyramid, classes)

    def forward_features(self, x: Tensor, start: int = 0) -> Tensor:
        """The trunk's, the dense block's and the pyramid's features, concatenated."""
        for stage in self.stages[start:]:
            x = stage(x)
        for unit in self.dense:
            x = torch.cat([x, unit(x)], 1)
        if self.pyramid is None:
            return x
        scales = torch.cat([sliding_max(x, window) for window in self.windows], 1)
        return torch.cat([x, self.pyramid(scales)], 1)

    def last_map(self) -> tuple[nn.Module, int]:
        return self.joined, self.fc.in_features

    def forward_head(self, features: Tensor) -> Tensor:
        logits: Tensor = self.fc(self.joined(features).mean((2, 3)))
        return logits


def _load_pretrained(net: PddNet, spec: PddNetSpec, source: Callable[[str], Tensor]) -> None:
    """Load VGG-16's first convolutions of each stage, keeping the filters of largest norm."""
    kept = torch.arange(3)
    for stage, indexes in enumerate(_VGG16_INDEXES):
        for number in range(min(spec.convolutions[stage], VGG16_CONVOLUTIONS[stage])):
            conv = net.get_submodule(f"trunk.{stage}.{number}.0")
            assert isinstance(conv, nn.Conv2d)
            weight = source(f"features.{indexes[number]}.weight")[:, kept]
            kept = strongest(weight.flatten(1).norm(dim=1), conv.out_channels)
            conv.weight.copy_(weight[kept])
            if conv.bias is not None:
                conv.bias.copy_(source(f"features.{indexes[number]}.bias")[kept])


def build_network(spec: PddNetSpec, classes: int, shape: Shape, weights: Path | None) -> Network:
    net = PddNet(spec, classes, shape)
    if weights:
        with pretrained_tensors(weights, spec.weights) as source, torch.device("cpu"):
            _load_pretrained(net, spec, source)
    return net
