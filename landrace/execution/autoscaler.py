"""Ask a cluster's autoscaler for nodes, and learn what it can and will do."""

import json
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
import ray
import yaml
from ray.autoscaler.sdk import request_resources
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from landrace.execution.capacity import Resources

_REQUEST_EXPIRY_SECONDS = 60


def on_node(node: str) -> dict[str, Any]:
    """The options of a task or an actor that runs there and takes no worker's place."""
    return {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False)}


def _cluster_file() -> dict[str, Any] | None:
    path = Path.home() / "ray_bootstrap_config.yaml"
    if content := path.exists() and yaml.safe_load(path.read_bytes()):
        return dict(content)
    # A head without an autoscaler runs one that only watches. KubeRay's is in another container.
    logs = f"--logs-dir={ray._private.worker._global_node.get_logs_dir_path()}"
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if logs in words and any(Path(word).name == "monitor.py" for word in words):
            return None if any(w.startswith("--autoscaling-config") for w in words) else {}
    return None


def cluster_file() -> dict[str, Any] | None:
    """As `capacity` takes it. It is on the head, which need not be where this driver runs."""
    read = ray.remote(num_cpus=0, resources={"node:__internal_head__": 0.001})(_cluster_file)
    found: dict[str, Any] | None = ray.get(read.remote())
    return found


def is_launching() -> bool:
    """Whether the autoscaler, of either version, has a node on its way."""
    from ray.autoscaler.v2.sdk import get_cluster_status
    from ray.autoscaler.v2.utils import is_autoscaler_v2
    from ray.experimental.internal_kv import _internal_kv_get

    if is_autoscaler_v2():
        report = vars(get_cluster_status(ray.get_runtime_context().gcs_address))
    else:
        status = json.loads(_internal_kv_get("__autoscaling_status") or "{}")
        report = status.get("autoscaler_report") or {}
    return bool(report.get("pending_nodes") or report.get("pending_launches"))


class Requester:
    """Holds the request for nodes, and withdraws it when its driver stops or falls silent.

    A request outlives the driver that made it, and would keep rented GPUs running for ever.
    """

    def __init__(self, bundles: list[Resources], expiry_seconds: float) -> None:
        self._bundles, self._heard = bundles, threading.Event()
        self.renew()
        threading.Thread(target=self._watch, args=(expiry_seconds,), daemon=True).start()

    def renew(self) -> None:
        self._heard.set()
        request_resources(bundles=self._bundles)

    def withdraw(self) -> None:
        request_resources(bundles=[])

    def _watch(self, expiry_seconds: float) -> None:
        while self._heard.wait(expiry_seconds):
            self._heard.clear()
        self.withdraw()
        ray.kill(ray.get_runtime_context().current_actor)


def request_nodes(stack: ExitStack, bundles: list[Resources]) -> None:
    """For these workers, until `stack` closes."""
    here = on_node(ray.get_runtime_context().get_node_id())
    actor: Any = ray.remote(lifetime="detached", **here)(Requester)
    requester, stop = actor.remote(bundles, _REQUEST_EXPIRY_SECONDS), threading.Event()

    def renew() -> None:
        while not stop.wait(_REQUEST_EXPIRY_SECONDS / 6):
            requester.renew.remote()

    def withdraw() -> None:
        stop.set()
        with suppress(RayError):
            ray.get(requester.withdraw.remote(), timeout=10)
            ray.kill(requester)

    threading.Thread(target=renew, daemon=True).start()
    stack.callback(withdraw)
