"""Start a network of any shape from the pretrained network nearest to it."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from landrace.core.specs import VGG16_CONVOLUTIONS, PddNetSpec, ResNetSpec
from landrace.models.pddnet import PddNet
from landrace.models.resnet import ResNet

Source = Callable[[str], Tensor]
"""Gives a pretrained tensor by name."""

_SOURCE_DEPTHS = {"basic": (2, 2, 2, 2), "bottleneck": (3, 4, 6, 3)}
_VGG16_INDEXES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))


def _largest(strength: Tensor, count: int) -> Tensor:
    return strength.argsort(descending=True, stable=True)[:count].sort().values


def intact_stages(spec: ResNetSpec) -> int:
    """How many stages, from the stem on, have the channels and inputs of their pretraining."""
    if spec.width < 1:
        return 0
    for stage, source in enumerate(_SOURCE_DEPTHS[spec.block]):
        if spec.max_width < 64 << stage:
            return stage + 1
        if spec.depths[stage] < source:
            return stage + 2
    return 5


@torch.no_grad()
def graft_resnet(net: ResNet, spec: ResNetSpec, source: Source) -> None:
    """Load the blocks that the source has. The others stay the identity.

    A narrower network keeps the channels with the largest batch-norm weights.
    """
    own = net.state_dict()

    def load(conv: str, norm: str, inputs: Tensor, outputs: Tensor | None = None) -> Tensor:
        if outputs is None:
            outputs = _largest(source(f"{norm}.weight").abs(), len(own[f"{norm}.weight"]))
        own[f"{conv}.weight"].copy_(source(f"{conv}.weight")[outputs][:, inputs])
        for part in ("weight", "bias", "running_mean", "running_var"):
            own[f"{norm}.{part}"].copy_(source(f"{norm}.{part}")[outputs])
        return outputs

    stream = load("conv1", "bn1", torch.arange(3))
    for stage, depth in enumerate(map(min, spec.depths, _SOURCE_DEPTHS[spec.block])):
        shape = spec.block_shape(stage)
        blocks, last = [f"layer{stage + 1}.{block}" for block in range(depth)], len(shape)
        entry = stream
        if f"{blocks[0]}.downsample.0.weight" in own:
            # Every block of a stage adds into the same channels, so they choose together.
            norms = [f"{blocks[0]}.downsample.1", *(f"{block}.bn{last}" for block in blocks)]
            strength = torch.stack([source(f"{norm}.weight").abs() for norm in norms]).sum(0)
            stream = _largest(strength, shape[-1][1])
            load(f"{blocks[0]}.downsample.0", norms[0], entry, stream)
        for block in blocks:
            for number in range(1, last + 1):
                outputs = stream if number == last else None
                entry = load(f"{block}.conv{number}", f"{block}.bn{number}", entry, outputs)


@torch.no_grad()
def graft_pddnet(net: PddNet, spec: PddNetSpec, source: Source) -> None:
    """Load VGG-16's first convolutions of each stage, keeping the filters of largest norm."""
    kept = torch.arange(3)
    for stage, indexes in enumerate(_VGG16_INDEXES):
        for number in range(min(spec.convolutions[stage], VGG16_CONVOLUTIONS[stage])):
            conv = net.get_submodule(f"trunk.{stage}.{number}.0")
            assert isinstance(conv, nn.Conv2d)
            weight = source(f"features.{indexes[number]}.weight")[:, kept]
            kept = _largest(weight.flatten(1).norm(dim=1), conv.out_channels)
            conv.weight.copy_(weight[kept])
            if conv.bias is not None:
                conv.bias.copy_(source(f"features.{indexes[number]}.bias")[kept])
