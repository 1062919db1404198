"""Fit AutoGluon's MultiModalPredictor. It runs in AutoGluon's environment, without landrace."""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from autogluon.multimodal import MultiModalPredictor


def main(folder: Path) -> None:
    """Read `job.json` in the folder, and write `answers.json` beside it."""
    job, began = json.loads((folder / "job.json").read_text()), time.monotonic()
    train, validation, test = (
        pd.DataFrame(job[split], columns=["image", "label"])
        for split in ("train", "validation", "test")
    )
    predictor = MultiModalPredictor(
        "label", "multiclass", presets="medium_quality", path=str(folder / "model")
    )
    predictor.fit(
        train,
        tuning_data=validation,
        time_limit=job["seconds"],
        hyperparameters=job["hyperparameters"],
        seed=job["seed"],
    )
    correct = predictor.predict(test[["image"]]) == test["label"]
    answers = {"correct": correct.tolist(), "seconds": time.monotonic() - began}
    (folder / "answers.json").write_text(json.dumps(answers))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
