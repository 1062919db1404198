"""On the head of a rented cluster: wait for a job to end, and then end the cluster."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue
from typing import Any

import yaml

from landrace.util import s3
from landrace.util.guards import without_secrets
from landrace.util.store import Store

WATCHING = "landrace-is-watching"
POLL_SECONDS = 10.0
SILENCE_SECONDS = 300.0
"""Ray is taken to have died if its Jobs server has not answered for this long."""


def wait_for_jobs(name: str, address: str = "http://127.0.0.1:8265") -> str:
    """Until no job is running, since other people's would be lost. Returns this one's log."""
    from ray.job_submission import JobSubmissionClient

    answers: Queue[str | None] = Queue()

    def poll() -> None:
        while True:
            with suppress(Exception):
                client = JobSubmissionClient(address)
                if all(job.status.is_terminal() for job in client.list_jobs()):
                    answers.put(client.get_job_logs(name))
                    return
                answers.put(None)
            time.sleep(POLL_SECONDS)

    # On a thread, since the client's requests have no time limit.
    threading.Thread(target=poll, daemon=True).start()
    with suppress(Empty):
        while (log := answers.get(timeout=SILENCE_SECONDS)) is None:
            pass
        return log
    return "Ray stopped answering before the job ended."


def _terminate(config: dict[str, Any], kind: str) -> None:
    from ray.autoscaler._private.providers import _get_node_provider
    from ray.autoscaler.tags import TAG_RAY_NODE_KIND

    while True:
        try:
            provider = _get_node_provider(config["provider"], config["cluster_name"])
            if not (nodes := provider.non_terminated_nodes({TAG_RAY_NODE_KIND: kind})):
                return
            provider.terminate_nodes(nodes)
        # Giving up would leave the machines billing.
        except Exception as error:
            print(without_secrets(f"Trying again after: {error}"), flush=True)
        time.sleep(POLL_SECONDS)


def end_cluster(config: dict[str, Any], run: str, name: str, log: str) -> None:
    """A run is written to storage as it goes, so only the job's log is still to be saved."""
    _terminate(config, "worker")
    parent, _, own = run.rstrip("/").rpartition("/")
    # Beside the run, since the job may have failed before it made one.
    place, file = (run, "") if parent == "s3:/" else (parent, f"{own}.")
    with suppress(OSError), s3.waiting_out_outages():
        Store(place).write(f"{file}{name}.log", without_secrets(log).encode())
    _terminate(config, "head")


def end_cluster_after(name: str, run: str) -> None:
    config = yaml.safe_load((Path.home() / "ray_bootstrap_config.yaml").read_bytes())
    print(WATCHING, flush=True)
    log = wait_for_jobs(name)
    # Or the autoscaler could start a worker that nothing would end.
    subprocess.run([sys.executable, "-m", "ray.scripts.scripts", "stop", "--force"])
    end_cluster(config, run, name, log)
