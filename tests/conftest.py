import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from landrace.data.synthetic import draw_dataset
from landrace.util.machine import collect_garbage_rarely
from tests.support.commands import cli, flags
from tests.support.tiny import TINY

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# Tests run side by side, and two OpenMP pools on the same cores slow each other a hundredfold.
os.environ |= {"OMP_NUM_THREADS": "1", "OMP_WAIT_POLICY": "PASSIVE"}
collect_garbage_rarely()


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith(("MLFLOW_T", "MLFLOW_E", "RAY_ADD"))
        ]:
            patch.delenv(name)
        patch.setenv("LANDRACE_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "testing-key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing-secret")
        patch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
        yield


@pytest.fixture(scope="session")
def real_data():
    if "LANDRACE_TEST_DATA" not in os.environ:
        pytest.skip("LANDRACE_TEST_DATA is not set; see docs/benchmarks.md for the data")
    return Path(os.environ["LANDRACE_TEST_DATA"]).absolute()


@pytest.fixture(scope="session")
def leaves(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "leaves"
    draw_dataset(folder, per_class=20, side=64)
    return folder


@pytest.fixture(scope="session")
def searched(leaves, tmp_path_factory):
    """A finished search on one worker, and what the command printed."""
    run = tmp_path_factory.mktemp("runs") / "leaves"
    return run, cli(
        "search", leaves, "--out", run, "--budget", "60epochs", "--workers", 1, *flags(TINY)
    )


@pytest.fixture(scope="session")
def exported(searched, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "winner"
    cli("export", searched[0], "--to", folder, "--int8")
    return folder


def pytest_collection_modifyitems(items):
    """A test that needs a whole search or real data is left out of `make test-quick`."""
    for item in items:
        if {"searched", "trained", "unfinished", "real_data"} & set(
            getattr(item, "fixturenames", ())
        ):
            item.add_marker(pytest.mark.slow)
