"""What first-rung jobs on beans gain from sharing a GPU, by the rehearsal that a search runs."""

from dataclasses import replace

from benchmarks.common import print_table
from benchmarks.training.throughput import image_counts, recipe_of
from landrace.driver.sharing import COUNTS, best_count
from landrace.train.rehearsal import rehearse


def main() -> None:
    rows = []
    for case in ("resnet18@128", "resnet50@224"):
        seconds = rehearse(replace(recipe_of(case), epochs=2), 3, image_counts(), COUNTS, gpu=True)
        rates = [f"{60 * n / seconds[n]:.0f}" if n in seconds else "no room" for n in COUNTS]
        rows.append([case, *rates, best_count(seconds)])
    print_table(["Network", *(f"Jobs a minute, {n} at once" for n in COUNTS), "Chosen"], rows)


if __name__ == "__main__":
    main()
