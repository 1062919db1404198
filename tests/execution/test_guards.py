"""A local search talks to nothing but this machine, and leaves nothing behind."""

import ipaddress
import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from landrace.models.weights import find_weights
from tests.support.commands import LANDRACE, flags
from tests.support.tiny import TINY

GUARDS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "ORT_DISABLE_TELEMETRY": "1",
}
SHOW_WHAT_RAY_WOULD_SEE = """
import json, os, sys, types
from contextlib import ExitStack
from pathlib import Path
from landrace.config import Operation
from landrace.execution.pool import LocalPool

def init(**options):
    config = Path.home() / "ray_bootstrap_config.yaml"
    print(json.dumps({"environment": dict(os.environ), "config": config.read_text(), **options}))

assert "ray" not in sys.modules and "mlflow" not in sys.modules
sys.modules["ray"] = types.SimpleNamespace(init=init, shutdown=lambda: 0, is_initialized=bool)
printer = types.SimpleNamespace(print_to_stdstream=print)
sys.modules["ray._private"] = types.SimpleNamespace(
    worker=printer,
    utils=types.SimpleNamespace(set_sigterm_handler=None),
    ray_constants=types.SimpleNamespace(RAY_DISABLE_FAILURE_SIGNAL_HANDLER=False),
)
home = Path.home()
with ExitStack() as stack:
    LocalPool(stack, Operation()).open(None)
assert Path.home() == home
"""


@pytest.fixture
def guards_are_set(tmp_path):
    """Checked on a stand-in for Ray, before any real one is started without outside help."""
    home = tmp_path / "home"
    home.mkdir()
    kept = {
        k: v
        for k, v in os.environ.items()
        if k not in GUARDS and not k.startswith(("RAY_", "XDG_"))
    }
    command = [sys.executable, "-c", SHOW_WHAT_RAY_WOULD_SEE]
    seen = json.loads(subprocess.check_output(command, env=kept | {"HOME": str(home)}))
    environment = seen["environment"]
    assert {name: environment[name] for name in GUARDS} == GUARDS
    assert seen["config"] == "{}" and environment["HOME"] != str(home)
    assert seen["address"] == "local" and not seen["include_dashboard"]
    assert environment["RAY_AUTH_MODE"] == "token"
    assert environment["XDG_CACHE_HOME"] == str(home / ".cache")
    return home


def test_the_product_sets_the_guards_and_leaves_the_home_alone(guards_are_set):
    assert list(guards_are_set.iterdir()) == []


def addresses(trace):
    found = re.findall(r'inet_addr\("([^"]+)"\)|inet_pton\(AF_INET6, "([^"]+)"', trace)
    return {ipaddress.ip_address((four or six).removeprefix("::ffff:")) for four, six in found}


def test_the_trace_parser_would_see_an_outside_address():
    lines = (
        'connect(3, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("192.0.2.1")}, 16)\n'
        'sendto(4, "", 0, 0, {sa_family=AF_INET6, inet_pton(AF_INET6, "2001:db8::1", &sin6_addr)})'
    )
    assert [address.is_loopback for address in addresses(lines)] == [False, False]


@pytest.mark.slow
def test_a_traced_search_uses_only_loopback(guards_are_set, leaves, tmp_path):
    sandbox = os.environ.get("LANDRACE_TEST_SANDBOX")
    if not (sandbox and shutil.which("strace")):
        pytest.skip("needs strace, and LANDRACE_TEST_SANDBOX: a command that leaves only loopback")
    hub = find_weights("resnet18.a1_in1k").parents[3]
    cleared = [f"-u{name}" for name in (*GUARDS, "HF_HUB_OFFLINE", "AWS_EC2_METADATA_DISABLED")]
    trace, settings = tmp_path / "trace", TINY | {"pretrained": True, "family": "resnet"}
    subprocess.run(
        [
            *(sandbox, "env", *cleared, f"HOME={guards_are_set}", f"HF_HUB_CACHE={hub}"),
            *(
                "strace",
                "-f",
                "--seccomp-bpf",
                "-e",
                "trace=connect,sendto,sendmsg,sendmmsg",
                "-o",
                trace,
            ),
            *(*LANDRACE, "search", leaves, "--out", tmp_path / "run", "--budget", "10epochs"),
            *("--workers", "1", *flags(settings)),
        ],
        check=True,
    )
    found = addresses(trace.read_text(errors="replace"))
    assert found and all(address.is_loopback for address in found)
    assert "htons(53)" not in trace.read_text(errors="replace")
    assert not (guards_are_set / ".ray").exists()
