"""What first-rung jobs gain from sharing a GPU, timed as a search times it."""

from benchmarks.gpu.host import part_device
from benchmarks.gpu.images import image_counts
from benchmarks.gpu.part import Record, part_parser, run_part
from benchmarks.training.cases import scratch_recipe
from landrace.planning.constants import WORKERS_PER_GPU
from landrace.train.gpu_sharing import time_side_by_side

CASES = ("resnet18@128", "resnet50@224")
FIRST_RUNG_EPOCHS = 2


def measure(record: Record, toy: bool) -> None:
    gpu = part_device(toy).type == "cuda"
    # Starting the processes is most of a toy's time.
    cases, counts = (CASES[:1], WORKERS_PER_GPU[:2]) if toy else (CASES, WORKERS_PER_GPU)
    for case in cases:
        recipe = scratch_recipe(case, FIRST_RUNG_EPOCHS, toy)
        seconds = time_side_by_side(recipe, 3, image_counts(toy), counts, gpu)
        if not seconds:
            # The timing takes any RuntimeError to mean that the device is full.
            raise SystemExit(f"Not even one job of {case} could run.")
        figures = {
            "jobs_per_minute": {count: 60 * count / taken for count, taken in seconds.items()},
            "gain": {count: count * seconds[1] / taken for count, taken in seconds.items()},
            "no_room_for": [count for count in counts if count not in seconds],
        }
        record(**{case: figures})


if __name__ == "__main__":
    run_part(measure, part_parser(__doc__))
