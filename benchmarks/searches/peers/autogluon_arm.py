"""AutoGluon on landrace's split of the data. All of the time is for its training."""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from landrace.data.dataset import Dataset
from landrace.data.sources.listing import SPLITS

PYTHON = os.environ.get("LANDRACE_AUTOGLUON_PYTHON", "runs/autogluon/bin/python")


def autogluon(dataset: Dataset, seconds: float, seed: int, model: str | None = None) -> dict:
    """The `medium_quality` preset, with its own timm model or with this one."""
    job = {
        split: [(str(s.entry.file), dataset.classes.index(s.label)) for s in dataset.part(split)]
        for split in SPLITS
    }
    changes = {"model.timm_image.checkpoint_name": model} if model else {}
    job |= {"seconds": seconds, "seed": seed, "hyperparameters": changes}
    with TemporaryDirectory() as folder:
        Path(folder, "job.json").write_text(json.dumps(job))
        script = Path(__file__).with_name("autogluon_job.py")
        subprocess.run([PYTHON, "-I", script, folder], check=True, stdout=sys.stderr)
        return json.loads(Path(folder, "answers.json").read_text())
