"""Run one job: train from the latest checkpoint up to an epoch, within the memory at hand."""

import math
from dataclasses import replace
from time import perf_counter

from landrace.data.sources.listing import TRAIN, VALIDATION
from landrace.models.cost import work_of
from landrace.recipes.recipe import Recipe
from landrace.runs.checkpoints import LoadedCheckpoint, load_latest
from landrace.runs.predictions import ValidationLogits, write_doubts
from landrace.runs.records import Epoch
from landrace.train.backbone import BackboneTrainer
from landrace.train.checkpoint import CheckpointWriter
from landrace.train.device import worker_count, worker_rank
from landrace.train.earlier import continue_from
from landrace.train.faults import is_out_of_memory
from landrace.train.inputs import Inputs
from landrace.train.loop import Trainer
from landrace.train.tasks import TrainTask, WorkerContext
from landrace.train.teacher import teacher_targets
from landrace.train.views import ViewsTrainer
from landrace.util.machine import memory_share
from landrace.util.store import Store

# Bytes that training holds for each output of a convolution, at full precision.
_BYTES_PER_ACTIVATION = 14


def _micro_batches_for_ram(recipe: Recipe, context: WorkerContext) -> int:
    """The system kills a process that exhausts RAM, so there the need is worked out first."""
    if context.gpu:
        return 1
    share = memory_share(context.threads)
    activations = work_of(recipe, len(context.classes)).activations * recipe.batch_size
    return math.ceil(activations * _BYTES_PER_ACTIVATION / max(share / 2, 1e9))


def _starting_point(task: TrainTask, store: Store) -> LoadedCheckpoint | None:
    own = load_latest(store, task.training, "pt", task.stop)
    if own or not task.start:
        return own
    return load_latest(store, task.start.training, "pt", task.start.epoch)


def _train(task: TrainTask, inputs: Inputs, writer: CheckpointWriter) -> list[Epoch]:
    started, recipe, heartbeat = perf_counter(), task.recipe, inputs.heartbeat
    start = _starting_point(task, inputs.store)
    history = start.history if start else []
    if len(history) == task.stop or task.seconds <= (history[-1].seconds if history else 0):
        return history
    weights = None if start else inputs.pretrained_weights(recipe)
    train, validation = (inputs.loader(recipe, task.fold, split) for split in (TRAIN, VALIDATION))
    # Once split, batches stay split, so that batch norm sees the same sizes from here on.
    parts = max([task.micro_batches, *(epoch.micro_batches for epoch in history)])
    kind = BackboneTrainer if recipe.family.screened else ViewsTrainer if recipe.views else Trainer
    trainer = kind(recipe, inputs.classes, train, validation, weights, parts, heartbeat.beat)
    trainer.grades = inputs.grades(recipe)
    if start:
        trainer.restore(start.tensors, history)
    elif recipe.starts_from:
        continue_from(
            trainer.net, inputs.context.classes, recipe.starts_from, *inputs.earlier_model()
        )
    if recipe.teacher_weight:
        teacher = inputs.weights(recipe.teacher)
        trainer.teacher_targets = teacher_targets(recipe, teacher, train, heartbeat.beat)
    trainer.prepare(fresh=not start)
    del start
    if isinstance(trainer, BackboneTrainer) and (doubts := trainer.doubts()) is not None:
        write_doubts(inputs.store, task.training, doubts)
    while True:
        seconds = trainer.run_epoch().seconds
        heartbeat.history = list(trainer.history)
        out_of_time = perf_counter() - started + seconds > task.seconds
        last = len(trainer.history) == task.stop or out_of_time
        if worker_rank() == 0 and (last or not writer.busy):
            answers = ValidationLogits(
                trainer.validation_logits, validation.labels.numpy(), validation.groups
            )
            writer.save(trainer.state(), heartbeat.history, answers, needed=last)
        if last:
            return trainer.history


def run_job(task: TrainTask, inputs: Inputs) -> list[Epoch]:
    """Returns the history. Out of memory, it frees the device and then halves the micro-batches."""
    context, recipe = inputs.context, task.recipe
    images = min(recipe.batch_size, len(context.folds[task.fold][TRAIN].rows))
    most = max(1, images // worker_count() // 2)
    parts = max(task.micro_batches, recipe.micro_batches, _micro_batches_for_ram(recipe, context))
    writer = CheckpointWriter(inputs.store, task.training)
    while True:
        try:
            return _train(replace(task, micro_batches=min(parts, most)), inputs, writer)
        except Exception as error:
            # Workers of one model cannot start again one at a time.
            hopeless = (inputs.stream_images and parts >= most) or worker_count() > 1
            if hopeless or not is_out_of_memory(error):
                raise
        finally:
            with inputs.heartbeat.while_waiting():
                writer.wait()
        # Smaller parts change batch norm's batches, so the whole batch gets a second try.
        parts *= 2 if inputs.stream_images else 1
        inputs.free_device()
