"""Whether an image is like those that a model was validated on, by features at several depths."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from landrace.models.backbone import BackboneNet, pooled
from landrace.models.build import Classifier, Ensemble

UNFAMILIAR_SHARE = 0.03
"""Of images like the validation images, as far as those can tell."""
COMPONENTS, FOLDS, DEPTHS = 64, 10, 4
LEAST_IMAGES = 8


def _depths(classifier: Classifier) -> list[nn.Module]:
    """Parts from a quarter of the way on. The last alone forgets all but the classes."""
    net = classifier.net
    if isinstance(net, BackboneNet):
        parts = net.blocks
    elif hasattr(net, "pretrained_cfg"):
        listed = getattr(net, "feature_info", None)
        parts = [net.get_submodule(p["module"]) for p in listed] if isinstance(listed, list) else []
    else:
        parts = list(getattr(net, "stages", []))
    if len(parts) <= DEPTHS + 1:
        return parts[-DEPTHS:]
    return [parts[round(len(parts) * step / DEPTHS) - 1] for step in range(1, DEPTHS + 1)]


def logits_and_features(net: nn.Module, images: Tensor) -> tuple[Tensor, list[Tensor]]:
    """For each depth of a network, or of each member, a vector for each image."""
    if isinstance(net, Ensemble):
        members = [logits_and_features(member, images) for member in net.members]
        logits = net.combined([logits for logits, _ in members])
        return logits, [depth for _, own in members for depth in own]
    assert isinstance(net, Classifier)
    features: list[Tensor] = []

    def keep(module: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            channels_last = output.ndim == 4 and getattr(net.net, "output_fmt", "") == "NHWC"
            features.append(output.float().mean((1, 2)) if channels_last else pooled(output))

    hooks = [module.register_forward_hook(keep) for module in _depths(net)]
    try:
        last = net.features(images)
    finally:
        for hook in hooks:
            hook.remove()
    if not features:
        is_timms = hasattr(net.net, "pretrained_cfg")
        features = [pooled(net.net.forward_head(last, pre_logits=True) if is_timms else last)]
    return net.net.forward_head(last), features


def as_on_another_day(images: Tensor, generator: torch.Generator) -> Tensor:
    """Two in three get other light and focus, so that those alone make no image unfamiliar."""
    draws = (2 * torch.rand(4, len(images), 1, 1, 1, generator=generator) - 1).to(images.device)
    brightness, warmth, blur = draws[:3] * (draws[3] > -1 / 3)
    tint = 1 + 0.14 * warmth * images.new_tensor([1, 0, -1]).view(3, 1, 1)
    # Below zero, the blur sharpens.
    blurred = functional.avg_pool2d(images, 3, 1, 1, count_include_pad=False)
    return torch.clamp(images.lerp(blurred, blur) * tint * 1.5**brightness, 0, 1)


class _Spread(nn.Module):
    """A Gaussian with its own variance along the main components, and one for all the rest."""

    mean: Tensor
    basis: Tensor
    variances: Tensor

    def __init__(self, mean: Tensor, basis: Tensor, variances: Tensor) -> None:
        super().__init__()
        for name, tensor in (("mean", mean), ("basis", basis), ("variances", variances)):
            self.register_buffer(name, tensor.contiguous())

    @classmethod
    def of(cls, features: Tensor) -> "_Spread":
        unit = functional.normalize(features)
        centred = unit - (mean := unit.mean(0))
        _, values, directions = torch.linalg.svd(centred, full_matrices=False)
        kept, variances = min(COMPONENTS, len(values) // 2), values**2 / len(unit)
        rest = variances[kept:].sum() / (unit.shape[1] - kept) + 1e-8
        return cls(mean, directions[:kept].T, torch.cat([variances[:kept] + rest, rest[None]]))

    def forward(self, features: Tensor) -> Tensor:
        """The logarithm of each image's squared Mahalanobis distance."""
        centred = functional.normalize(features) - self.mean
        along = centred @ self.basis
        rest = (centred - along @ self.basis.T).square().sum(1, keepdim=True)
        return ((torch.cat([along.square(), rest], 1) / self.variances).sum(1) + 1e-3).log()


class Familiarity(nn.Module):
    """Takes the features of each depth, and tells for each image whether it is familiar."""

    centres: Tensor
    scales: Tensor
    threshold: Tensor

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        """From its own `state_dict`."""
        super().__init__()
        self.spreads = nn.ModuleList(
            _Spread(*(tensors[f"spreads.{n}.{part}"] for part in ("mean", "basis", "variances")))
            for n in range(len(tensors["centres"]))
        )
        for name in ("centres", "scales", "threshold"):
            self.register_buffer(name, tensors[name])

    def _strangeness(self, distances: Tensor) -> Tensor:
        """A depth at which an image is very usual does not make up for one where it is strange."""
        return ((distances - self.centres) / self.scales).clamp(min=0).square().mean(1).sqrt()

    def strangeness(self, features: Sequence[Tensor]) -> Tensor:
        pairs = zip(self.spreads, features, strict=True)
        return self._strangeness(torch.stack([spread(own) for spread, own in pairs], 1))

    def forward(self, features: Sequence[Tensor]) -> Tensor:
        return self.strangeness(features) <= self.threshold

    @classmethod
    def fitted(cls, features: Sequence[Tensor], groups: Tensor) -> "Familiarity":
        """The threshold comes from each group's distance from the images of other groups."""
        numbers = groups.unique(return_inverse=True)[1]
        folds = (numbers if numbers.max() >= FOLDS else torch.arange(len(groups))) % FOLDS
        distances = torch.empty(len(groups), len(features))
        for depth, own in enumerate(features):
            for fold in folds.unique():
                distances[folds == fold, depth] = _Spread.of(own[folds != fold])(own[folds == fold])
        tensors = nn.ModuleDict({"spreads": nn.ModuleList(map(_Spread.of, features))}).state_dict()
        tensors |= {"centres": distances.mean(0), "scales": distances.std(0) + 1e-3}
        made = cls(tensors | {"threshold": torch.tensor(0.0)})
        held_out = made._strangeness(distances)
        # A few images say little of their tail, so it is no nearer than a normal one's.
        normal = torch.distributions.Normal(0, 1).icdf(torch.tensor(1 - UNFAMILIAR_SHARE))
        margin = held_out.mean() + normal * (1 + 10 / len(held_out)) * held_out.std()
        made.threshold = torch.maximum(held_out.quantile(1 - UNFAMILIAR_SHARE), margin)
        return made


class Answering(nn.Module):
    """From images to calibrated probabilities and, if it can tell, whether each is familiar."""

    def __init__(
        self, net: nn.Module, temperature: float = 1.0, familiarity: Familiarity | None = None
    ) -> None:
        super().__init__()
        self.net, self.temperature, self.familiarity = net, temperature, familiarity

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        if self.familiarity is None:
            return ((self.net(images) / self.temperature).softmax(1),)
        logits, features = logits_and_features(self.net, images)
        return (logits / self.temperature).softmax(1), self.familiarity(features)
