"""ResNet at any stage depths. Tensors have timm's names, so its weights load by name."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from landrace.models.network import Network, pretrained_tensors, strongest
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.layers import Shape, scaled


def _conv(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


class Block(nn.Module):
    """A basic or bottleneck block. It starts as its shortcut alone, so any depth trains."""

    def __init__(self, inputs: int, shape: list[tuple[int, int]], stride: int) -> None:
        super().__init__()
        outputs = shape[-1][1]
        self.downsample: nn.Module = nn.Identity()
        if stride > 1 or inputs != outputs:
            self.downsample = nn.Sequential(
                _conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs)
            )
        self.steps: list[tuple[nn.Conv2d, nn.BatchNorm2d]] = []
        for number, (kernel, channels) in enumerate(shape, 1):
            conv = _conv(inputs, channels, kernel, stride if kernel == 3 else 1)
            norm = nn.BatchNorm2d(channels)
            self.add_module(f"conv{number}", conv)
            self.add_module(f"bn{number}", norm)
            self.steps.append((conv, norm))
            inputs, stride = channels, 1 if kernel == 3 else stride
        nn.init.zeros_(norm.weight)

    def forward(self, x: Tensor) -> Tensor:
        shortcut = self.downsample(x)
        for conv, norm in self.steps[:-1]:
            x = norm(conv(x)).relu_()
        conv, norm = self.steps[-1]
        out: Tensor = norm(conv(x)).add_(shortcut).relu_()
        return out


class ResNet(nn.Module):
    """A `Network` whose stages are the stem and the four groups of blocks."""

    def __init__(self, spec: ResNetSpec, classes: int) -> None:
        super().__init__()
        channels = scaled(64, spec.width)
        self.conv1 = _conv(3, channels, 7, 2)
        self.bn1 = nn.BatchNorm2d(channels)
        # A plain list, so that these modules keep the one name each that timm gives them.
        self.stages: list[nn.Module] = [
            nn.Sequential(self.conv1, self.bn1, nn.MaxPool2d(3, 2, 1), nn.ReLU())
        ]
        for stage, depth in enumerate(spec.depths):
            shape, blocks = spec.block_shape(stage), nn.Sequential()
            for block in range(depth):
                blocks.append(Block(channels, shape, 2 if stage and not block else 1))
                channels = shape[-1][1]
            self.add_module(f"layer{stage + 1}", blocks)
            self.stages.append(blocks)
        self.fc = nn.Linear(channels, classes)

    def forward_features(self, x: Tensor, start: int = 0) -> Tensor:
        for stage in self.stages[start:]:
            x = stage(x)
        return x

    def last_map(self) -> tuple[nn.Module, int]:
        return self.stages[-1], self.fc.in_features

    def forward_head(self, features: Tensor) -> Tensor:
        logits: Tensor = self.fc(features.mean((2, 3)))
        return logits


def _load_pretrained(net: ResNet, spec: ResNetSpec, source: Callable[[str], Tensor]) -> None:
    """Load the blocks that the source has. The others stay the identity.

    A narrower network keeps the channels with the largest batch-norm weights.
    """
    own = net.state_dict()

    def load(conv: str, norm: str, inputs: Tensor, outputs: Tensor | None = None) -> Tensor:
        if outputs is None:
            outputs = strongest(source(f"{norm}.weight").abs(), len(own[f"{norm}.weight"]))
        own[f"{conv}.weight"].copy_(source(f"{conv}.weight")[outputs][:, inputs])
        for part in ("weight", "bias", "running_mean", "running_var"):
            own[f"{norm}.{part}"].copy_(source(f"{norm}.{part}")[outputs])
        return outputs

    stream = load("conv1", "bn1", torch.arange(3))
    for stage, depth in enumerate(map(min, spec.depths, spec.pretrained_depths)):
        shape = spec.block_shape(stage)
        blocks, last = [f"layer{stage + 1}.{block}" for block in range(depth)], len(shape)
        entry = stream
        if f"{blocks[0]}.downsample.0.weight" in own:
            # Every block of a stage adds into the same channels, so they choose together.
            norms = [f"{blocks[0]}.downsample.1", *(f"{block}.bn{last}" for block in blocks)]
            strength = torch.stack([source(f"{norm}.weight").abs() for norm in norms]).sum(0)
            stream = strongest(strength, shape[-1][1])
            load(f"{blocks[0]}.downsample.0", norms[0], entry, stream)
        for block in blocks:
            for number in range(1, last + 1):
                outputs = stream if number == last else None
                entry = load(f"{block}.conv{number}", f"{block}.bn{number}", entry, outputs)


def build_network(spec: ResNetSpec, classes: int, shape: Shape, weights: Path | None) -> Network:
    net = ResNet(spec, classes)
    if weights:
        with pretrained_tensors(weights, spec.weights) as source, torch.device("cpu"):
            _load_pretrained(net, spec, source)
    return net
