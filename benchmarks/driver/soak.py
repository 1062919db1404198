"""Kill a search's driver 25 times at seeded random moments, and check what is left."""

import argparse
import json
import shutil
import subprocess
import sys
import time
from collections import Counter
from random import Random

import psutil

from benchmarks.common import RESULTS
from landrace.data.synthetic import draw_dataset

KILLS = 25
SMALL = (
    "pretrained=false epochs=4 image_size=32 width=0.125 resnet_width=0.125 depth3=[1,2] depth2=1"
)


def main() -> None:
    folder, rng = RESULTS / "soak", Random(0)
    shutil.rmtree(folder, ignore_errors=True)
    draw_dataset(folder / "leaves", per_class=30, side=64)
    run, budget = folder / "run", 60

    def command() -> list:
        settings = [word for setting in SMALL.split() for word in ("--set", setting)]
        words = ["search", folder / "leaves", "--out", run, "--budget", f"{budget}epochs", "--json"]
        return [sys.executable, "-m", "landrace", *words, "--workers", "1", *settings]

    def journal() -> list[dict]:
        return [json.loads(path.read_text()) for path in sorted(run.glob("journal/*.json"))]

    kills, moments, orphans, seen = 0, Counter(), [], []
    while kills < KILLS:
        driver = subprocess.Popen(command(), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        # Some entries on, and then up to a few seconds: this reaches start-up, jobs and finals.
        entries = len(seen) + rng.choice([0, 1, 2, 4, 6, 9])
        while driver.poll() is None and len(journal()) < entries:
            time.sleep(0.05)
        try:
            assert driver.wait(rng.uniform(0, 3)) == 0, "the search failed"
            budget += 60
        except subprocess.TimeoutExpired:
            orphans += psutil.Process(driver.pid).children(recursive=True)
            driver.kill()
            driver.wait()
            kills += 1
            moments[journal()[-1]["kind"] if journal() else "nothing"] += 1
        assert journal()[: len(seen)] == seen, "an entry was lost"
        seen = journal()
    status = json.loads(subprocess.check_output(command(), stderr=subprocess.DEVNULL))

    # Imported after landrace, which switches its telemetry off.
    import mlflow

    asked = [(e["id"], e["stop"]) for e in journal() if e["kind"] == "job"]
    answered = Counter(e["id"] for e in journal() if e["kind"] == "result")
    runs = mlflow.MlflowClient(status["tracking_uri"]).search_runs(["1"])
    mirrored = Counter(found.data.tags.get("landrace.candidate") for found in runs)
    assert len(set(asked)) == len(asked), "a job was repeated"
    assert answered == Counter(name for name, _ in asked), "a job was lost"
    assert mirrored == Counter([None, *(c["id"] for c in status["candidates"])]), "MLflow differs"
    assert not [p for p in orphans if p.is_running() and p.status() != "zombie"], (
        "a process is left"
    )
    print(f"{kills} kills, by the entry before them: {dict(moments)}")
    print(
        f"{len(asked)} jobs, none lost or repeated; one MLflow run each for "
        f"{len(runs) - 1} candidates."
    )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    main()
