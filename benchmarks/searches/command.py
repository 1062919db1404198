"""Run the `landrace search` command, and read from its journal what the benchmarks report."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.common import RESULTS
from landrace.reports.words import predictions_of
from landrace.runs.state import read_run


def landrace_search(name: str, data: Path, *flags: object) -> dict:
    """Search afresh, and return the timings, the scores and which test images were right."""
    run = RESULTS / "runs" / name
    shutil.rmtree(run, ignore_errors=True)
    command = [sys.executable, "-m", "landrace", "search", data, "--out", run, *flags]
    began = time.time()
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)
    seconds = time.time() - began

    state = read_run(str(run))
    events = [json.loads(path.read_text()) for path in sorted(run.glob("journal/*.json"))]
    results = [event for event in events if event["kind"] == "result" and event["epochs"]]
    in_epochs = [sum(epoch["seconds"] for epoch in event["epochs"]) for event in results]
    training_seconds = sum(e.seconds for t in state.trainings.values() for e in t.history)
    test = predictions_of(state, state.winner)
    return {
        "seconds": seconds,
        # Only a job's last epoch counts, and only once the job is back.
        "curve": [(e["time"] - began, e["epochs"][-1]["val_accuracy"]) for e in results],
        "first_step": min(e["time"] - s for e, s in zip(results, in_epochs, strict=True)) - began,
        "busy": training_seconds / state.start.workers / seconds,
        "candidates": len(state.candidates),
        "validation": state.winner.mean_score,
        "champions": {family: c.mean_score for family, c in state.champions.items()},
        "parameters": state.winner.parameters,
        "correct": test.correct.tolist(),
    }
