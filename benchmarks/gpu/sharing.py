"""What first-rung jobs gain from sharing a GPU, by the rehearsal that a search runs."""

from benchmarks.gpu.host import part_device
from benchmarks.gpu.images import image_counts
from benchmarks.gpu.part import Record, part_parser, run_part
from benchmarks.training.cases import scratch_recipe
from landrace.train.rehearsal import rehearse

CASES = ("resnet18@128", "resnet50@224")
COUNTS = (1, 2, 4)
FIRST_RUNG_EPOCHS = 2


def measure(record: Record, toy: bool) -> None:
    gpu = part_device(toy).type == "cuda"
    # Starting the processes is most of a toy's time.
    cases, counts = (CASES[:1], COUNTS[:2]) if toy else (CASES, COUNTS)
    for case in cases:
        recipe = scratch_recipe(case, FIRST_RUNG_EPOCHS, toy)
        seconds = rehearse(recipe, 3, image_counts(toy), counts, gpu)
        if not seconds:
            # A rehearsal takes any RuntimeError to mean that the device is full.
            raise SystemExit(f"Not even one job of {case} ran in the rehearsal.")
        figures = {
            "jobs_per_minute": {count: 60 * count / taken for count, taken in seconds.items()},
            "gain": {count: count * seconds[1] / taken for count, taken in seconds.items()},
            "no_room_for": [count for count in counts if count not in seconds],
        }
        record(**{case: figures})


if __name__ == "__main__":
    run_part(measure, part_parser(__doc__))
