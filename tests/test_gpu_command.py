"""What `python -m benchmarks.gpu` refuses. `make test-bare-host` runs all its parts at toy size."""

import os
import subprocess
import sys
from pathlib import Path


def refusal(out, *words):
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu", "--out", out, *words],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and not out.exists()
    return done.stderr


def test_no_figure_is_written_without_a_gpu(tmp_path):
    assert "finds no CUDA device" in refusal(tmp_path / "gpu.json")


def test_data_must_have_both_splits(tmp_path):
    (tmp_path / "train").mkdir()
    message = refusal(tmp_path / "gpu.json", "--toy", "--data", tmp_path)
    assert "must hold train/ and validation/" in message
