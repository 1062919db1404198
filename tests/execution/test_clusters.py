"""Real clusters, each in namespaces of its own that have no way out."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile

import pytest

from landrace.models.weights import find_weights
from tests.support.commands import ROOT

pytestmark = pytest.mark.cluster
ISOLATE = "unshare --net --mount --uts --pid --fork --mount-proc --kill-child".split()


def play(story, programs, *arguments, **variables):
    assert os.geteuid() == 0, "network namespaces need root"
    assert all(map(shutil.which, ["ip", *programs])), "see docs/development.md"
    command = [*ISOLATE, "bash", "-c", '"$@"; exit', "-", sys.executable, "-m", story, *arguments]
    assert (
        subprocess.run(command, cwd=ROOT, env=os.environ | variables, timeout=1000).returncode == 0
    )


def test_a_search_and_a_tuning_survive_their_cluster(real_data, tmp_path):
    weights, programs = (
        find_weights("resnet18.a1_in1k").resolve(),
        ["weed", "/usr/sbin/sshd", "rsync"],
    )
    play("tests.support.cluster_story", programs, tmp_path, real_data, weights)


def test_a_cluster_scales_from_zero_and_takes_jobs_at_its_address():
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        guards = {"HOME": folder, "RAY_TMPDIR": folder, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        play(
            "tests.support.autoscaler_story",
            [],
            folder,
            RAY_enable_autoscaler_v2="1",
            **guards | token,
        )


def test_a_search_under_slurm_is_requeued_and_loses_nothing():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        play("tests.support.slurm_story", ["slurmctld", "slurmd", "munged"], folder)
