"""Joining a Ray that is already running, here one with logical GPUs."""

import os
import subprocess
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import combinations
from pathlib import Path

import pytest
import yaml
from ray import cloudpickle

from landrace.config import Operation
from landrace.execution.autoscaler import Requester
from landrace.execution.capacity import capacity, fits, size_pool
from landrace.execution.cluster import ClusterPool
from landrace.execution.job_script import JobScript
from landrace.execution.node_checks import inspect_node
from landrace.execution.pool import LocalPool
from landrace.train.shared_files import SharedFile
from landrace.util.errors import InputError, LandraceError
from landrace.util.machine import free_memory, memory_share
from landrace.util.versions import versions
from tests.support.commands import ROOT, cli, wait_for
from tests.support.searches import search_in_process

cloudpickle.register_pickle_by_value(sys.modules[__name__])
HEAD = {"CPU": 4.0, "node:__internal_head__": 1.0}


def test_gpu_workers_are_expected_before_any_has_joined():
    most = capacity([HEAD], yaml.safe_load((ROOT / "ray_cluster.yaml").read_text()))
    workers, _, bundle = size_pool(Operation(), most)
    assert (workers, bundle) == (8, {"GPU": 1.0})
    assert fits([HEAD], bundle) == 0
    assert size_pool(Operation(gpus=2, workers=6), most)[2] == {"GPU": 0.3333}
    with pytest.raises(InputError, match="at most 8"):
        size_pool(Operation(gpus=9), most)


def test_a_node_is_checked_for_versions_storage_and_disk(tmp_path):
    (tmp_path / "token").write_text("x")
    assert inspect_node(str(tmp_path), "token", versions(), []) == ""
    assert "the driver has 0.1" in inspect_node(
        str(tmp_path), "token", versions() | {"torch": "0.1"}, []
    )
    assert "cannot read and write" in inspect_node(
        str(tmp_path / "unshared"), "token", versions(), []
    )
    huge = SharedFile(tmp_path / "elsewhere", "huge.npy", 10**18)
    assert "of disk" in inspect_node(str(tmp_path), "token", versions(), [huge])


def test_an_address_that_nothing_listens_on_fails_at_once(leaves, tmp_path):
    words = ["--address", "127.0.0.1:9", "--set", "pretrained=false"]
    assert (
        "No Ray cluster"
        in cli("search", leaves, "--out", tmp_path / "r", *words, code=2, timeout=120).stderr
    )


def test_a_submitted_command_arrives_word_for_word(tmp_path, monkeypatch):
    (tmp_path / "landrace-jobs").mkdir()
    (tmp_path / "landrace").write_text(
        '#!/bin/sh\nprintf "%s\\n" "$MLFLOW_EXPERIMENT_NAME" "$2"; cat "$6"'
    )
    (tmp_path / "landrace").chmod(0o755)
    (tmp_path / "s.yaml").write_text("seed: 3")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "it's `id`")
    words = ["search", "s3://b/$(id); x", "--out=s3://b/run", "--config", str(tmp_path / "s.yaml")]
    (tmp_path / "job.sh").write_text(JobScript.of(words, "job").text())
    environment = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:{os.defpath}"}
    printed = subprocess.check_output(["sh", tmp_path / "job.sh"], env=environment, text=True)
    assert printed.splitlines() == ["it's `id`", "s3://b/$(id); x", "seed: 3"]
    assert not (tmp_path / "job.sh").exists()


def noting_the_device(notes, task, context, heartbeat):
    from landrace.train import worker

    began = time.time()
    result = worker.perform(task, replace(context, gpu=False), heartbeat)
    time.sleep(1)
    Path(notes, f"{os.environ['CUDA_VISIBLE_DEVICES']} {began} {time.time()}").touch()
    return result


def requested():
    from ray.experimental.internal_kv import _internal_kv_get

    return _internal_kv_get(b"autoscaler_resource_request").decode().count("GPU")


@pytest.mark.slow
@pytest.mark.long
def test_each_job_has_a_gpu_of_its_own_and_the_request_for_nodes_ends(
    leaves, tmp_path, monkeypatch
):
    import ray

    (tmp_path / "notes").mkdir()
    with ExitStack() as stack:
        stand_in = LocalPool(stack, Operation(workers=1))
        stand_in.cuda_devices = 2
        stand_in.start()
        with pytest.raises(InputError, match="at most 2"):
            ClusterPool(stack, Operation(address="auto", gpus=3), 9, print)
        with pytest.raises(LandraceError, match="at most"):
            ClusterPool(stack, Operation(address="auto", gpus=0, workers=500), 9, print)
        with pytest.raises(LandraceError, match="(?s)GPU . cannot be used.*pip install"):
            ClusterPool(stack, Operation(address="auto"), 9, print).check_gpus()
        monkeypatch.setattr("landrace.execution.node_checks.kernel_problem", lambda gpus: "")
        search_in_process(
            leaves,
            tmp_path / "run",
            partial(noting_the_device, tmp_path / "notes"),
            address="auto",
            workers=None,
            budget="30epochs",
            threads=1,
        )
        assert requested() == 0

        orphan = ray.remote(num_cpus=0)(Requester).remote([{"GPU": 1}] * 2, 4)
        ray.get(orphan.renew.remote())
        assert requested() == 2
        wait_for(lambda: requested() == 0)

    jobs = [
        (name, float(began), float(ended))
        for name, began, ended in map(str.split, os.listdir(tmp_path / "notes"))
    ]
    together = [(a[0], b[0]) for a, b in combinations(jobs, 2) if a[1] < b[2] and b[1] < a[2]]
    assert {job[0] for job in jobs} == {"0", "1"}
    assert together and all(first != second for first, second in together)


def test_tokens_go_along_only_where_nobody_can_read_them(monkeypatch):
    for name in ("HF_TOKEN", "DATABRICKS_TOKEN", "DATABRICKS_HOST"):
        monkeypatch.setenv(name, f"value-of-{name}")
    words = ["search", "x", "--out", "s3://b/run"]
    assert JobScript.of(words, "job").text().count("value-of-") == 3
    in_the_clear = JobScript.of(words, "job", with_secrets=False)
    assert in_the_clear.text().count("value-of-") == 1 and "HF_TOKEN" in in_the_clear.notes[0]


@pytest.mark.parametrize("address", ["http://127.0.0.1:9", "ray://127.0.0.1:9"])
def test_an_address_for_other_machines_leads_to_submit(address):
    with pytest.raises(InputError, match="landrace submit http://127.0.0.1:"):
        ClusterPool(ExitStack(), Operation(address=address), 1, print)


def test_a_slurm_job_takes_only_what_it_was_given(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    pool = LocalPool(ExitStack(), Operation())
    assert (pool.workers, pool.threads, pool.gpus) == (1, 1, 0)
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    assert free_memory() == memory_share(1) == 100 * 2**20
