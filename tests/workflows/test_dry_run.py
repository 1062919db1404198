"""What a search would take, before it is run."""

import pytest

from tests.support.commands import cli, cli_json


def test_a_dry_run_prices_gpus_that_are_not_here_and_leaves_nothing(leaves, tmp_path):
    words = ["search", leaves, "--out", tmp_path / "run", "--dry-run", "--gpus", 4]
    printed = cli(*words, "--budget", "2h", "--gpu-price", "$1.50").stdout
    assert "on 4 GPU workers" in printed and "8.0 GPU hours, costing 12.00" in printed
    assert "Disk: about" in printed and "typical hardware" in printed
    forecast = cli_json(*words, "--budget", "6gpuh")
    assert (forecast["seconds"], forecast["gpu_hours"]) == pytest.approx((5400, 6))
    assert forecast["cache_bytes"] > 0 and not (tmp_path / "run").exists()


def test_gpu_hours_without_gpus_are_refused(leaves, tmp_path):
    words = ["search", leaves, "--out", tmp_path / "run", "--gpus", 0, "--budget", "2gpuh"]
    assert "needs GPUs" in cli(*words, code=2).stderr and not (tmp_path / "run").exists()
