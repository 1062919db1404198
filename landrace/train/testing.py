"""Score a model on the test split."""

import numpy as np
import torch
from scipy.special import softmax

from landrace.data.sources.listing import TEST
from landrace.metrics.intervals import intervals
from landrace.metrics.scores import confusion_matrix, headline
from landrace.models.build import Classifier, build
from landrace.runs.checkpoints import LoadedCheckpoint, load_latest
from landrace.runs.predictions import Mistake, Predictions, predictions_name
from landrace.runs.records import Checkpoint, TestResult
from landrace.train.explain import grad_cam, picture
from landrace.train.inputs import Inputs
from landrace.train.job import run_job
from landrace.train.loader import BatchLoader
from landrace.train.loop import logits_of
from landrace.train.tasks import TestTask, TrainTask

MISTAKES_SHOWN = 12


def _weights_of(checkpoint: Checkpoint, task: TestTask, inputs: Inputs) -> LoadedCheckpoint:
    """A checkpoint that was lost is trained again."""
    name, epoch = checkpoint.training, checkpoint.epoch
    loaded = load_latest(inputs.store, name, "pt", epoch)
    if not loaded or len(loaded.history) < epoch:
        run_job(TrainTask(training=name, recipe=task.recipe, fold=task.fold, stop=epoch), inputs)
        loaded = load_latest(inputs.store, name, "pt", epoch)
    assert loaded
    return loaded


def _picture_mistakes(net: Classifier, loader: BatchLoader, found: Predictions) -> list[Mistake]:
    """The most confident ones."""
    wrong, mistakes = np.flatnonzero(~found.correct), []
    for index in wrong[np.argsort(-found.probabilities[wrong].max(1))][:MISTAKES_SHOWN].tolist():
        (pixels,) = next(loader.batches([torch.tensor([index])]))
        heat = grad_cam(net, pixels, int(found.predicted[index]))
        mistakes.append(Mistake(index, picture(pixels, heat)))
    return mistakes


def run_test(task: TestTask, inputs: Inputs) -> TestResult:
    """Also writes the model's answers into the run."""
    loaded = _weights_of(task.model.members[0], task, inputs)
    loader = inputs.loader(task.recipe, task.fold, TEST)
    net = build(task.recipe, inputs.classes, device=loader.device)
    net.load_state_dict(loaded.weights)
    logits = logits_of(net, loader, 16, beat=inputs.heartbeat.beat)
    part = inputs.context.folds[task.fold][TEST]
    probabilities = softmax(logits / loaded.history[-1].temperature, axis=1)
    found = Predictions(part.rows, part.labels, part.groups, probabilities)
    if task.picture_mistakes:
        found.mistakes = _picture_mistakes(net, loader, found)
    found.write(inputs.store, predictions_name(task.model))

    scores = headline(confusion_matrix(found.labels, found.predicted, inputs.classes))
    ends = intervals(found.labels, found.predicted, found.groups, inputs.classes)
    return TestResult(scores["accuracy"], scores["macro_f1"], len(found.labels), ends)
