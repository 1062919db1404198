import os
import shutil
import subprocess
import sys

import pytest

from landrace.models.weights import find_weights
from tests.support.commands import ROOT


@pytest.mark.cluster
def test_a_search_survives_its_cluster(real_data, tmp_path):
    assert os.geteuid() == 0, "network namespaces need root"
    assert all(map(shutil.which, ("weed", "/usr/sbin/sshd", "rsync", "ip"))), (
        "see docs/development.md"
    )
    isolate = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    story = [
        sys.executable,
        "-m",
        "tests.support.cluster_story",
        tmp_path,
        real_data,
        find_weights("resnet18.a1_in1k").resolve(),
    ]
    assert subprocess.run([*isolate, *story], cwd=ROOT, timeout=1000).returncode == 0
