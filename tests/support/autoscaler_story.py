"""A cluster that scales from zero and, like KubeRay's, does not say how far. Its GPUs are fake."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from landrace import api
from landrace.config import Operation
from landrace.execution import cluster, pool, teardown
from landrace.usercode.source import UserTraining
from landrace.util.errors import LandraceError
from landrace.workflows.observer import Observer
from tests.support.commands import cli, cli_json, own_training

JOBS, HEAD = "http://127.0.0.1:8265", "fffffffffffffffffffffffffffffffffffffffffffffffffff00000"
SMALL = {"object_store_memory": 80_000_000}
CONFIG = {
    "cluster_name": "fake",
    "max_workers": 2,
    "idle_timeout_minutes": 5,
    "provider": {
        # By its module, since Ray's wheel lacks the file of defaults that goes with its name.
        "type": "external",
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": HEAD,
    },
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "gpu": {"resources": {"CPU": 1, "GPU": 1, **SMALL}, "node_config": {}, "max_workers": 2},
    },
    "head_node_type": "ray.head.default",
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    "upscaling_speed": 4,
    **{
        f"{kind}_commands": [] for kind in ("initialization", "setup", "head_setup", "worker_setup")
    },
    **{f"{node}_start_ray_commands": [] for node in ("head", "worker")},
}


def start_head(folder):
    subprocess.run(["bash", "-ec", "ip link set lo up; hostname localhost"], check=True)
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    (folder / "fake.json").write_text(json.dumps(CONFIG))
    own = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    own |= dict.fromkeys(("RAY_CLOUD_INSTANCE_ID", "RAY_OVERRIDE_NODE_ID_FOR_TESTING"), HEAD)
    options = [f"--autoscaling-config={folder}/fake.json", "--object-store-memory=80000000"]
    command = ["ray", "start", "--head", "--num-cpus=0", "--disable-usage-stats", *options]
    subprocess.run(command, env=os.environ | own, check=True, stdout=subprocess.DEVNULL)


def main(folder):
    start_head(folder)
    file, said = own_training(folder), []
    with ExitStack() as stack, patch.object(cluster, "kernel_problem", lambda gpus: ""):
        unasked = cluster.ClusterPool(stack, Operation(address="auto"), 9, said.append)
        assert unasked.bundle == {"GPU": 1} and "--gpus" in said[0]

        with ExitStack() as asking:
            four = cluster.ClusterPool(asking, Operation(address="auto", gpus=4), 9, said.append)
            cluster.AUTOSCALER_ANSWER_SECONDS = 3
            with patch.object(pool, "WAIT_FOR_WORKERS_SECONDS", 15):
                try:
                    four.wait_for_all()
                except LandraceError as error:
                    said.append(str(error))
            assert "needs 4 workers, and only 2 came" in said[-1], said
            four.gather(0)
            assert (four.workers, four.gpus) == (2, 2)

        changes = {"address": "auto", "gpus": 4, "epochs": 2, "budget": "12epochs", "gpu_price": 2}
        run = api.tune_with(
            lambda: UserTraining.from_file(file), folder / "run", changes, False, False, Observer()
        )
    status = run.status
    assert status["state"] == "finished" and status["cost"] == 2 * status["gpu_hours"]
    assert 0 < status["gpu_hours"] <= 2 * status["spent_seconds"] / 3600
    assert "GPU hours, costing" in cli("status", folder / "run").stdout

    words = ["tune", file, "--out", folder / "sent", "--budget", "3epochs", "--gpus", 0]
    cli("submit", "--name", "sent", JOBS, *words, env=os.environ | {"HF_TOKEN": "hush-hush"})
    with patch.object(teardown, "POLL_SECONDS", 1):
        assert "The best of 3 candidates" in teardown.wait_for_jobs("sent")
    assert "hush" not in subprocess.check_output(
        ["ray", "job", "list", "--address", JOBS], text=True
    )

    found = {f["name"]: f for f in cli_json("check", JOBS, "--out", folder / "next", code=1)}
    assert [f["state"] for f in found.values()] == ["ok", "ok", "failed", "ok"], found
    assert "cannot be used" in found["CUDA"]["detail"]


if __name__ == "__main__":
    main(Path(sys.argv[1]))
