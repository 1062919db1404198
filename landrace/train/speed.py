"""Time a few small networks on this machine, and predict any recipe's epoch from them."""

from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np
import torch
from scipy.optimize import nnls

from landrace.core.recipe import Precision, Recipe
from landrace.core.specs import PddNetSpec, ResNetSpec
from landrace.data.augment import draw
from landrace.models.build import build
from landrace.models.cost import work_of
from landrace.train.device import best_device, keep_freed_memory, release_memory, synchronize
from landrace.train.losses import batch_shape
from landrace.train.step import Step

_PROBE_CLASSES = 10
_SHALLOW = (1, 1, 1, 1)
_SMALL_PDDNET = PddNetSpec(convolutions=(1, 1, 2, 1, 1), dense_layers=2, batch_norm=True)
_PROBES = [
    Recipe(ResNetSpec(depths=_SHALLOW), image_size=128, batch_size=12),
    Recipe(ResNetSpec(depths=_SHALLOW), image_size=64, batch_size=8),
    Recipe(
        ResNetSpec(block="bottleneck", depths=(2, 2, 2, 1), width=0.5), image_size=96, batch_size=12
    ),
    Recipe(ResNetSpec(depths=(3, 4, 6, 3), width=0.25), image_size=64, batch_size=8),
    Recipe(replace(_SMALL_PDDNET, width=0.25), image_size=128, batch_size=8),
    Recipe(replace(_SMALL_PDDNET, width=0.75), image_size=64, batch_size=4),
]
# A forward pass without gradients, as a share of a training step.
_FORWARD_SHARE = 0.35


def _terms(recipe: Recipe, classes: int, batch_size: int) -> list[float]:
    work = work_of(recipe, classes)
    # PDD-Net's activation and pooling cost more for each value than ReLU does.
    per_value = [0.0, work.activations] if recipe.family == "pddnet" else [work.activations, 0.0]
    per_image = [work.macs, *per_value, recipe.image_size**2]
    return [*(batch_size * term for term in per_image), work.parameters, work.layers]


@dataclass(frozen=True)
class Speed:
    device: str
    step: tuple[float, ...]
    """Seconds for each unit of each term of a training step."""
    setup: tuple[float, ...]
    """Seconds to start a job, for each parameter and each layer."""

    def epoch_seconds(self, recipe: Recipe, classes: int, train: int, validation: int) -> float:
        steps, size = batch_shape(recipe.batch_size, train)
        step = float(np.dot(self.step, _terms(recipe, classes, size)))
        return step * (steps + _FORWARD_SHARE * (validation + min(train, 128)) / size) + 0.02

    def setup_seconds(self, recipe: Recipe, classes: int) -> float:
        work = work_of(replace(recipe, frozen_stages=0), classes)
        return 0.3 + float(np.dot(self.setup, [work.parameters, work.layers]))

    def slower(self, factor: float) -> "Speed":
        step, setup = (tuple(factor * rate for rate in rates) for rates in (self.step, self.setup))
        return Speed(self.device, step, setup)


def nominal_speed(gpu: bool) -> Speed:
    """A typical laptop core or data-centre GPU, for a budget under which no clock is read."""
    scale = 1 / 500 if gpu else 1
    step = tuple(scale * rate for rate in (4e-11, 8e-9, 1.5e-8, 3e-8, 4e-9))
    return Speed("gpu" if gpu else "cpu", (*step, 5e-5), (0.0, 0.0))


def fit_rates(terms: list[list[float]], seconds: list[float], typical: list[float]) -> list[float]:
    """Least relative error. A weak pull to the typical proportions settles what probes cannot."""
    shares = np.array(terms) * typical / np.array(seconds)[:, None]
    scale, pull = 1 / np.median(shares.sum(1)), 0.05
    system = np.vstack([shares * scale, pull * np.eye(len(typical))])
    wanted = np.concatenate([np.ones(len(seconds)), np.full(len(typical), pull)])
    return list(map(float, nnls(system, wanted)[0] * scale * typical))


def _time(recipe: Recipe, device: torch.device) -> tuple[float, float]:
    """The seconds of one step, and those lost before steps run at that speed."""
    size, side = recipe.batch_size, recipe.image_size
    inputs = [
        torch.randint(256, (size, side, side, 3), dtype=torch.uint8).to(device),
        torch.randint(_PROBE_CLASSES, (size,)).to(device),
        draw(size, 0.5, torch.Generator()).to(device),
    ]
    marks = [perf_counter()]
    net = build(recipe, _PROBE_CLASSES, device=device)
    step = Step(recipe, net, torch.ones(_PROBE_CLASSES))
    for _ in range(3 if device.type == "cpu" else 8):
        step(*inputs)
        synchronize(device)
        marks.append(perf_counter())
    fastest = float(np.diff(marks).min())
    return fastest, marks[-1] - marks[0] - fastest * (len(marks) - 1) + 1e-3


def measure_speed(gpu: bool, threads: int, precision: Precision) -> Speed:
    device, threads_before = best_device(gpu), torch.get_num_threads()
    keep_freed_memory()
    torch.set_num_threads(threads)
    scale = 8 if device.type == "cuda" else 2 if device.type == "mps" or threads > 3 else 1
    probes = [replace(p, batch_size=p.batch_size * scale, precision=precision) for p in _PROBES]
    try:
        with torch.random.fork_rng(devices=[]):
            _time(probes[3], device)
            steps, setups = zip(*(_time(probe, device) for probe in probes), strict=True)
    finally:
        torch.set_num_threads(threads_before)
        release_memory()
    terms = [_terms(probe, _PROBE_CLASSES, probe.batch_size) for probe in probes]
    step = fit_rates(terms, list(steps), list(nominal_speed(device.type == "cuda").step))
    setup = fit_rates([row[-2:] for row in terms], list(setups), [2e-8, 3e-3])
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    # A real job also loads weights and writes a checkpoint.
    return Speed(name, tuple(step), (setup[0] + 2e-8, setup[1]))
