"""What the benchmarks share: where the data is, and results that survive an interrupt."""

import json
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

RESULTS = Path(os.environ.get("LANDRACE_BENCHMARK_RESULTS", "runs/benchmarks"))


def data_folder() -> Path:
    """The folder of real data that LANDRACE_TEST_DATA names."""
    if "LANDRACE_TEST_DATA" not in os.environ:
        sys.exit("Set LANDRACE_TEST_DATA to the folder that docs/benchmarks.md describes.")
    return Path(os.environ["LANDRACE_TEST_DATA"]).absolute()


def remembered(name: str, measure: Callable[[], Any]) -> Any:
    """Measure once and keep the result, so that a benchmark resumes where it stopped."""
    path = RESULTS / f"{name}.json"
    if not path.exists():
        text = json.dumps(measure())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return json.loads(path.read_text())


def in_a_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that a measurement inherits no memory, threads or allocator settings from the last."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    """Print a Markdown table, for docs/benchmarks.md."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
