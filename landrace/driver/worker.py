"""What a worker does with an order: train up to an epoch, or open the test set."""

import json
import math
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import psutil
import torch
from scipy.special import softmax
from torch import distributed

from landrace.core.errors import LandraceError
from landrace.core.state import Epoch, predictions_name
from landrace.core.store import Store
from landrace.data.cache import Split
from landrace.data.listing import TEST, TRAIN, VALIDATION
from landrace.driver.orders import Order, Outcome, Pulse, SharedFile, Workshop
from landrace.models.build import build
from landrace.models.cost import work_of
from landrace.train import explain, metrics
from landrace.train.checkpoint import Checkpoint
from landrace.train.device import (
    keep_freed_memory,
    limit_kernel_caches,
    release_memory,
    required_device,
)
from landrace.train.faults import is_out_of_memory
from landrace.train.feed import Feed
from landrace.train.loop import DivergedError, Trainer, logits_of, model_weights

MISTAKES_SHOWN = 12
# Bytes that training holds for each output of a convolution, at full precision.
_BYTES_PER_ACTIVATION = 14


def _fetch(file: SharedFile, shop: Workshop, pulse: Pulse) -> Path:
    pulse.waiting = True
    try:
        return file.present() or file.fetch(Store(shop.run))
    finally:
        pulse.waiting = False


@lru_cache(maxsize=4)
def _cached_feed(shop: Workshop, file: Path, fold: int, split: str, stream: bool) -> Feed:
    part = shop.folds[fold][split]
    device = required_device(shop.gpu)
    return Feed(Split(file, part.rows, part.labels), device, False if stream else None)


def _feed(order: Order, shop: Workshop, pulse: Pulse, split: str) -> Feed:
    file = _fetch(shop.images[order.recipe.image_size], shop, pulse)
    return _cached_feed(shop, file, order.fold, split, order.stream_images)


def _micro_batches_for_ram(order: Order, shop: Workshop) -> int:
    """The system kills a process that exhausts RAM, so there the need is worked out first."""
    if shop.gpu:
        return 1
    share = psutil.virtual_memory().total * min(1, shop.threads / (psutil.cpu_count() or 1))
    activations = work_of(order.recipe, len(shop.classes)).activations * order.recipe.batch_size
    return math.ceil(activations * _BYTES_PER_ACTIVATION / max(share / 2, 1e9))


def _train(order: Order, shop: Workshop, pulse: Pulse, checkpoint: Checkpoint) -> list[Epoch]:
    started, recipe = perf_counter(), order.recipe
    tensors, history = checkpoint.load()
    if len(history) > order.stop:
        # These are later weights than the ones asked for.
        tensors, history = {}, []
    if len(history) == order.stop or order.seconds <= (history[-1]["seconds"] if history else 0):
        return history
    weights = None
    if recipe.pretrained and not history:
        weights = _fetch(shop.weights[recipe.network.weights], shop, pulse)
    feeds = (_feed(order, shop, pulse, split) for split in (TRAIN, VALIDATION))
    train, validation = feeds
    parts = max(order.micro_batches, *(int(e.get("micro_batches", 1)) for e in history), 1)
    trainer = Trainer(recipe, len(shop.classes), train, validation, weights, parts, pulse.beat)
    if history:
        trainer.restore(tensors, history)
    del tensors
    writes = not distributed.is_initialized() or distributed.get_rank() == 0
    while True:
        seconds = trainer.run_epoch()["seconds"]
        pulse.history = list(trainer.history)
        last = (
            len(pulse.history) == order.stop or perf_counter() - started + seconds > order.seconds
        )
        if writes and (last or not checkpoint.busy):
            checkpoint.save(trainer.state(), trainer.history)
        if last:
            return trainer.history


def _train_in_memory(
    order: Order, shop: Workshop, pulse: Pulse, checkpoint: Checkpoint
) -> list[Epoch]:
    """Free memory, and then halve the micro-batches until they fit. The batch stays as it is."""
    images = min(order.recipe.batch_size, len(shop.folds[order.fold][TRAIN].rows))
    most = max(
        1, images // (distributed.get_world_size() if distributed.is_initialized() else 1) // 2
    )
    parts = max(order.micro_batches, order.recipe.micro_batches)
    parts, freed = max(parts, _micro_batches_for_ram(order, shop)), False
    while True:
        try:
            attempt = replace(order, micro_batches=min(parts, most), stream_images=freed)
            return _train(attempt, shop, pulse, checkpoint)
        except Exception as error:
            # Workers of one model cannot start again one at a time.
            hopeless = (freed and parts >= most) or distributed.is_initialized()
            if hopeless or not is_out_of_memory(error):
                raise
        finally:
            pulse.waiting = True
            checkpoint.wait()
            pulse.waiting = False
        # Smaller parts change batch norm's batches, so the images on the device go first.
        parts, freed = parts * 2 if freed else parts, True
        _cached_feed.cache_clear()
        release_memory()


def _test(order: Order, shop: Workshop, pulse: Pulse, checkpoint: Checkpoint) -> dict[str, Any]:
    tensors, history = checkpoint.load()
    feed, part = _feed(order, shop, pulse, TEST), shop.folds[order.fold][TEST]
    net = build(order.recipe, len(shop.classes), device=feed.device)
    net.load_state_dict(model_weights(tensors))
    logits = logits_of(net, feed, 16, beat=pulse.beat)
    probabilities = softmax(logits / history[-1]["temperature"], axis=1)
    predicted, mistakes = probabilities.argmax(1), []
    if order.in_detail:
        wrong = np.flatnonzero(predicted != part.labels)
        for index in wrong[np.argsort(-probabilities[wrong].max(1))][:MISTAKES_SHOWN].tolist():
            (pixels,) = next(feed.batches([torch.tensor([index])]))
            heat = explain.grad_cam(net, pixels, int(predicted[index]))
            mistakes.append({"index": index, "picture": explain.picture(pixels, heat)})
    predictions = {name: values.tolist() for name, values in vars(part).items()} | {
        "probabilities": probabilities.astype(np.float64).round(8).tolist(),
        "mistakes": mistakes,
    }
    Store(shop.run).write(predictions_name(order.id), json.dumps(predictions).encode())

    confusion = metrics.confusion_matrix(part.labels, predicted, len(shop.classes))
    test: dict[str, Any] = metrics.headline(confusion) | {"images": len(predicted)}
    test["intervals"] = metrics.intervals(part.labels, predicted, part.groups, len(shop.classes))
    return test


def perform(order: Order, shop: Workshop, pulse: Pulse) -> Outcome:
    started, outcome = perf_counter(), Outcome()
    keep_freed_memory()
    limit_kernel_caches()
    torch.set_num_threads(shop.threads)
    checkpoint = Checkpoint(Store(shop.run), order.id)
    try:
        # A test comes this way too, so a checkpoint that was lost is simply trained again.
        outcome.history = _train_in_memory(order, shop, pulse, checkpoint)
        if order.kind == "test":
            outcome.test = _test(order, shop, pulse, checkpoint)
    except (OSError, LandraceError) as error:
        outcome.fault = str(error)
    except DivergedError as error:
        outcome.history, outcome.failure = pulse.history, f"diverged: {error}"
    except Exception as error:
        if not is_out_of_memory(error) or order.kind == "test":
            raise
        outcome.failure = "out of memory: not even the smallest micro-batch fits"
    release_memory()
    outcome.seconds, outcome.checkpoint_bytes = perf_counter() - started, checkpoint.size
    return outcome
