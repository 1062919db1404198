"""Time one job on noise, alone and beside copies of itself, to see what sharing a device gains."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from joblib.externals.loky import ProcessPoolExecutor

from landrace.data.cache import Split
from landrace.recipes.recipe import Recipe
from landrace.train.device import best_device, release_memory
from landrace.train.loader import BatchLoader
from landrace.train.loop import Trainer

_NOISE_IMAGES = 64
# Offspring may be larger than the recipe that is timed, and each process has a CUDA context too.
_MEMORY_MARGIN, _CONTEXT_BYTES = 3, 1e9


def _job(recipe: Recipe, classes: int, images: Sequence[int], file: Path, gpu: bool) -> float:
    """Returns the share of the device's memory to keep for a worker."""
    device = best_device(gpu)
    torch.set_num_threads(1)
    rows = (np.arange(count) % _NOISE_IMAGES for count in images)
    train, validation = (BatchLoader(Split(file, each, each % classes), device) for each in rows)
    trainer = Trainer(replace(recipe, teacher_weight=0), classes, train, validation, None)
    for _ in range(recipe.epochs):
        trainer.run_epoch()
    for tensor in trainer.state().values():
        tensor.cpu()
    del trainer
    release_memory()
    if device.type != "cuda":
        return 0.0
    needed = _MEMORY_MARGIN * torch.cuda.max_memory_reserved() + _CONTEXT_BYTES
    return float(needed / torch.cuda.mem_get_info()[1])


def time_side_by_side(
    recipe: Recipe, classes: int, images: Sequence[int], counts: Sequence[int], gpu: bool
) -> dict[int, float]:
    """The seconds that each of the rising `counts` of jobs takes side by side, while they fit."""
    seconds, memory = {}, 0.0
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "noise.npy")
        shape = (_NOISE_IMAGES, *recipe.image_shape, 3)
        np.save(file, np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
        # Unlike the standard library's, these processes do not run the user's script again.
        processes: list[ProcessPoolExecutor] = []

        def run(among: list[ProcessPoolExecutor], images: Sequence[int]) -> float:
            jobs = [process.submit(_job, recipe, classes, images, file, gpu) for process in among]
            return float(max(job.result() for job in jobs))

        try:
            for count in counts:
                if count > 1 and count * memory > 1:
                    break
                fresh = [ProcessPoolExecutor(1) for _ in range(count - len(processes))]
                processes += fresh
                run(fresh, [recipe.batch_size] * 2)
                began = perf_counter()
                memory = run(processes, images)
                seconds[count] = perf_counter() - began
        except RuntimeError:
            # The device is full, or admits one process. Either way no more can share it.
            pass
        finally:
            for process in processes:
                process.shutdown(kill_workers=True)
    return seconds
