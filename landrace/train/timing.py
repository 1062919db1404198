"""Time a few small networks on this machine, to find the rates that predict any recipe's epoch."""

from dataclasses import replace
from time import perf_counter

import numpy as np
import torch
from scipy.optimize import nnls

from landrace.models.build import build
from landrace.models.speed import nominal_speed, step_terms
from landrace.recipes.families.pddnet import PddNetSpec
from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.recipe import Precision, Recipe
from landrace.runs.plan import Speed
from landrace.train.augment import draw
from landrace.train.device import best_device, keep_freed_memory, release_memory, synchronize
from landrace.train.step import Step

_CLASSES = 10
_SHALLOW = (1, 1, 1, 1)
_SMALL_PDDNET = PddNetSpec(convolutions=(1, 1, 2, 1, 1), dense_layers=2, batch_norm=True)
_TIMED = [
    Recipe(ResNetSpec(depths=_SHALLOW), image_size=128, batch_size=12),
    Recipe(ResNetSpec(depths=_SHALLOW), image_size=64, batch_size=8),
    Recipe(
        ResNetSpec(block="bottleneck", depths=(2, 2, 2, 1), width=0.5), image_size=96, batch_size=12
    ),
    Recipe(ResNetSpec(depths=(3, 4, 6, 3), width=0.25), image_size=64, batch_size=8),
    Recipe(replace(_SMALL_PDDNET, width=0.25), image_size=128, batch_size=8),
    Recipe(replace(_SMALL_PDDNET, width=0.75), image_size=64, batch_size=4),
]


def fit_rates(terms: list[list[float]], seconds: list[float], typical: list[float]) -> list[float]:
    """Least relative error. A weak pull to the typical proportions settles what recipes cannot."""
    shares = np.array(terms) * typical / np.array(seconds)[:, None]
    scale, pull = 1 / np.median(shares.sum(1)), 0.05
    system = np.vstack([shares * scale, pull * np.eye(len(typical))])
    wanted = np.concatenate([np.ones(len(seconds)), np.full(len(typical), pull)])
    return list(map(float, nnls(system, wanted)[0] * scale * typical))


def _time(recipe: Recipe, device: torch.device) -> tuple[float, float]:
    """The seconds of one step, and those lost before steps run at that speed."""
    size = recipe.batch_size
    inputs = [
        torch.randint(256, (size, *recipe.image_shape, 3), dtype=torch.uint8).to(device),
        torch.randint(_CLASSES, (size,)).to(device),
        draw(size, 0.5, torch.Generator()).to(device),
    ]
    marks = [perf_counter()]
    net = build(recipe, _CLASSES, device=device)
    step = Step(recipe, net, torch.ones(_CLASSES))
    for _ in range(3 if device.type == "cpu" else 8):
        step(*inputs)
        synchronize(device)
        marks.append(perf_counter())
    fastest = float(np.diff(marks).min())
    return fastest, marks[-1] - marks[0] - fastest * (len(marks) - 1) + 1e-3


def measure_speed(gpu: bool, threads: int, precision: Precision) -> Speed:
    """Takes about two seconds."""
    device, threads_before = best_device(gpu), torch.get_num_threads()
    keep_freed_memory()
    torch.set_num_threads(threads)
    scale = 8 if device.type == "cuda" else 2 if device.type == "mps" or threads > 3 else 1
    recipes = [replace(p, batch_size=p.batch_size * scale, precision=precision) for p in _TIMED]
    try:
        with torch.random.fork_rng(devices=[]):
            _time(recipes[3], device)
            steps, setups = zip(*(_time(recipe, device) for recipe in recipes), strict=True)
    finally:
        torch.set_num_threads(threads_before)
        release_memory()
    terms = [step_terms(recipe, _CLASSES, recipe.batch_size) for recipe in recipes]
    step = fit_rates(terms, list(steps), list(nominal_speed(device.type == "cuda").step))
    setup = fit_rates([row[-2:] for row in terms], list(setups), [2e-8, 3e-3])
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    # A real job also loads weights and writes a checkpoint.
    return Speed(name, tuple(step), (setup[0] + 2e-8, setup[1]))
