"""Score a model on the test split."""

from collections.abc import Callable, Iterable, Sequence
from math import ceil
from time import perf_counter

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.special import softmax
from torch import Tensor, nn

from landrace.data.sources.listing import TEST, VALIDATION
from landrace.metrics.intervals import intervals
from landrace.metrics.scores import Array, confusion_matrix, headline
from landrace.models.build import build_model
from landrace.models.familiarity import as_on_another_day, logits_and_features
from landrace.recipes.recipe import Recipe
from landrace.runs.checkpoints import LoadedCheckpoint, ensemble_weights, load_latest
from landrace.runs.earlier import EARLIER_PREDICTIONS
from landrace.runs.predictions import (
    FEATURE_IMAGES,
    Mistake,
    Predictions,
    ValidationFeatures,
    predictions_name,
)
from landrace.runs.records import Checkpoint, TestResult
from landrace.train.augment import to_float
from landrace.train.device import compute_type, exact_arithmetic
from landrace.train.explain import class_activation, picture
from landrace.train.inputs import Inputs
from landrace.train.job import run_job
from landrace.train.loader import BatchLoader
from landrace.train.loop import logits_of
from landrace.train.tasks import EarlierTestTask, TestTask, TrainTask

MISTAKES_SHOWN = 12
_BATCH = 8
# An answer is trusted once its lead is this many times the largest rounding error that was seen.
_SAFE_LEAD = 3


def _weights_of(
    checkpoint: Checkpoint, recipe: Recipe, fold: int, inputs: Inputs
) -> LoadedCheckpoint:
    """A checkpoint that was lost is trained again."""
    name, epoch = checkpoint.training, checkpoint.epoch
    loaded = load_latest(inputs.store, name, "np", epoch)
    if not loaded or len(loaded.history) < epoch:
        run_job(TrainTask(training=name, recipe=recipe, fold=fold, stop=epoch), inputs)
        loaded = load_latest(inputs.store, name, "np", epoch)
    assert loaded
    return loaded


def _load(task: TestTask, inputs: Inputs, device: torch.device) -> tuple[nn.Module, float]:
    """The model, and the temperature that calibrates it."""
    pairs = zip(task.model.members, task.recipe.networks, strict=True)
    loaded = [_weights_of(checkpoint, recipe, task.fold, inputs) for checkpoint, recipe in pairs]
    weights = ensemble_weights(loaded) if task.recipe.members else loaded[0].weights
    net = build_model(task.recipe, inputs.classes, device).eval()
    net.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
    return net, task.model.temperature if task.recipe.members else loaded[0].history[-1].temperature


@torch.no_grad()
def settle_close_calls(rough: Array, exact: Callable[[Array], Array]) -> Array:
    """Logits whose top class is that of full precision, from rough ones and few exact ones.

    `exact` gives the logits of some rows. It is asked for the closest calls first.
    """
    top_two = np.sort(rough, 1)[:, -2:]
    leads, logits, worst = top_two[:, 1] - top_two[:, 0], rough.copy(), 0.0
    for number, rows in enumerate(np.array_split(np.argsort(leads), ceil(len(leads) / _BATCH))):
        if number > 1 and leads[rows[0]] > _SAFE_LEAD * worst:
            break
        logits[rows] = exact(rows)
        errors = np.take_along_axis(logits[rows] - rough[rows], np.argsort(rough[rows])[:, -2:], 1)
        worst = max(worst, float(np.abs(np.diff(errors)).max()))
    return logits


def _test_logits(
    recipe: Recipe,
    net: nn.Module,
    loader: BatchLoader,
    inputs: Inputs,
    member_predictions: Sequence[str] = (),
) -> Array:
    """On a CPU with bfloat16, float32 takes three times as long and changes only close calls."""

    def exact(rows: Array) -> Array:
        inputs.heartbeat.beat()
        with exact_arithmetic():
            (pixels,) = loader.batches([torch.from_numpy(rows)])
            return np.asarray(net(to_float(pixels)).cpu())

    if member_predictions:
        members = (Predictions.read(inputs.store, file) for file in member_predictions)
        rough = np.mean([np.log(member.probabilities.clip(1e-38)) for member in members], 0)
        return settle_close_calls(rough, exact)
    dtype = compute_type(recipe.precision, loader.device)
    if loader.device.type != "cpu" or dtype != torch.bfloat16:
        return logits_of(net, loader, 16, beat=inputs.heartbeat.beat)
    return settle_close_calls(logits_of(net, loader, _BATCH, dtype, inputs.heartbeat.beat), exact)


@torch.no_grad()
def _latency_ms(net: nn.Module, loader: BatchLoader) -> float:
    (pixels,), times = loader.batches([torch.tensor([0])]), []
    for _ in range(3):
        began = perf_counter()
        net(to_float(pixels)).cpu()
        times.append(perf_counter() - began)
    return 1000 * min(times)


def _picture_mistakes(net: nn.Module, loader: BatchLoader, found: Predictions) -> list[Mistake]:
    """The most confident ones."""
    wrong, mistakes = np.flatnonzero(~found.correct), []
    for index in wrong[np.argsort(-found.probabilities[wrong].max(1))][:MISTAKES_SHOWN].tolist():
        (pixels,) = next(loader.batches([torch.tensor([index])]))
        heat = class_activation(net, pixels, int(found.predicted[index]))
        mistakes.append(Mistake(index, picture(pixels, heat)))
    return mistakes


def _keep_features(task: TestTask, net: nn.Module, inputs: Inputs) -> None:
    """Here the images and the network are at hand, and on a GPU if there is one."""
    loader = inputs.loader(task.recipe, task.fold, VALIDATION)
    rows = torch.arange(min(len(loader.labels), FEATURE_IMAGES))
    dtype = compute_type(task.recipe.precision, loader.device)
    features = features_of(net, loader.batches(rows.split(_BATCH)), dtype, inputs.heartbeat.beat)
    kept = ValidationFeatures(
        features, inputs.context.folds[task.fold][VALIDATION].groups[: len(rows)]
    )
    kept.write(inputs.store, task.model.members[0])


@torch.no_grad()
def features_of(
    net: nn.Module,
    batches: Iterable[Tensor],
    dtype: torch.dtype,
    beat: Callable[[], None] = lambda: None,
) -> list[Array]:
    """At each depth that familiarity is judged by."""
    found, generator = [], torch.Generator().manual_seed(0)
    for pixels in batches:
        beat()
        images = as_on_another_day(to_float(pixels), generator)
        with torch.autocast(pixels.device.type, dtype, enabled=dtype != torch.float32):
            found.append(logits_and_features(net, images)[1])
    return [torch.cat(depth).cpu().numpy() for depth in zip(*found, strict=True)]


def run_test(task: TestTask, inputs: Inputs) -> tuple[TestResult, float]:
    """Returns the scores and the latency, and writes the model's answers into the run."""
    loader = inputs.loader(task.recipe, task.fold, TEST)
    net, temperature = _load(task, inputs, loader.device)
    logits = _test_logits(task.recipe, net, loader, inputs, task.member_predictions)
    part = inputs.context.folds[task.fold][TEST]
    probabilities = softmax(logits / temperature, axis=1)
    found = Predictions(part.rows, part.labels, part.groups, probabilities)
    if task.picture_mistakes:
        found.mistakes = _picture_mistakes(net, loader, found)
    found.write(inputs.store, predictions_name(task.model))

    if not task.recipe.members:
        _keep_features(task, net, inputs)

    grades = inputs.grades(task.recipe)
    scores = headline(confusion_matrix(found.labels, found.predicted, inputs.classes), grades)
    ends = intervals(found.labels, found.predicted, found.groups, inputs.classes, grades)
    return TestResult(images=len(found.labels), intervals=ends, **scores), _latency_ms(net, loader)


def run_earlier_test(task: EarlierTestTask, inputs: Inputs) -> None:
    """The earlier model answers as it was exported, among its own classes."""
    (model, file), loader = inputs.earlier_model(), inputs.loader(task.recipe, task.fold, TEST)
    net = build_model(task.recipe, len(model.classes), loader.device).eval()
    net.load_state_dict(load_file(file))
    odds = softmax(_test_logits(task.recipe, net, loader, inputs), axis=1)
    part, own = inputs.context.folds[task.fold][TEST], {c: n for n, c in enumerate(model.classes)}
    labels = np.array([own.get(name, -1) for name in inputs.context.classes])[part.labels]
    known = labels >= 0
    found = Predictions(part.rows[known], labels[known], part.groups[known], odds[known])
    found.write(inputs.store, EARLIER_PREDICTIONS)
