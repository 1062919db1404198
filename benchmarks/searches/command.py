"""Run the `landrace search` command, and read from its journal what the benchmarks report."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common import RESULTS
from landrace.reports.words import predictions_of
from landrace.runs.events import JobFinished
from landrace.runs.journal import Journal
from landrace.runs.state import RunState, read_run
from landrace.runs.training import Training


def _champion(state: RunState, champion: Training) -> dict:
    # A long training is bred if the trial that it follows was.
    trial = state.trainings[champion.parents[0]] if champion in state.fine_tunes else champion
    return {
        "correct": predictions_of(state, champion).correct.tolist(),
        "bred": bool(trial.parents),
        "description": champion.description,
    }


def landrace_search(name: str, data: Path, *flags: object, program: str = "landrace") -> dict:
    """Search afresh, and return the timings, the scores and which test images were right."""
    run = RESULTS / "runs" / name
    shutil.rmtree(run, ignore_errors=True)
    command = [sys.executable, "-m", program, "search", data, "--out", run, *flags]
    began = time.time()
    # An empty cache, or the features of an earlier search would make the screening free.
    with TemporaryDirectory() as cache:
        environment = os.environ | {"LANDRACE_CACHE": cache}
        subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr, env=environment)
        seconds = time.time() - began

    state = read_run(str(run))
    events = Journal(state.store).read_new()
    results = [event for event in events if isinstance(event, JobFinished) and event.seconds]
    training_seconds = sum(job.seconds for job in results)
    test = predictions_of(state, state.winner)
    return {
        "seconds": seconds,
        "first_job": min(job.time - job.seconds for job in results) - began,
        "busy": training_seconds / state.start.workers / seconds,
        "candidates": len(state.candidates),
        "validation": state.winner.mean_score,
        "champions": {family: c.mean_score for family, c in state.champions.items()},
        "parameters": state.winner.parameters,
        "winner": state.winner.description,
        "single": state.best_single.test.accuracy,
        "correct": test.correct.tolist(),
        "latency_ms": state.winner.latency_ms,
        "finished": sum(candidate.finished for candidate in state.candidates),
        "families": {family: _champion(state, c) for family, c in state.champions.items()},
    }
