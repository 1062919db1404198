import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from landrace.data.synthetic import draw_dataset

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
os.environ["OMP_NUM_THREADS"] = "1"

LANDRACE = [sys.executable, "-P", "-m", "landrace"]
ROOT = Path(__file__).parents[1]

# A whole search of small networks, which takes seconds.
TINY = {
    "pretrained": False,
    "epochs": 4,
    "threads": 1,
    "image_size": 32,
    "batch_size": [8, 16],
    "resnet_width": [0.125, 0.25],
    "width": [0.125],
    "block": "basic",
    **{f"depth{stage}": [1, 2] for stage in range(1, 5)},
}


def flags(settings):
    return [
        word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")
    ]


def cli(*words, code=0, **options):
    done = subprocess.run([*LANDRACE, *map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def cli_json(*words, **options):
    return json.loads(cli(*words, "--json", **options).stdout)


def journal(run):
    return [json.loads(path.read_text()) for path in sorted(Path(run, "journal").glob("*.json"))]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.1)
    return found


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


def search_in_process(leaves, out, perform=None, observer=None, finish=False, **changes):
    """A small search on the real Ray, whose workers run `perform`."""
    from landrace.config import search_settings
    from landrace.driver import worker
    from landrace.driver.observer import Observer
    from landrace.driver.search import search

    settings = search_settings(None, TINY | {"budget": "60epochs", "workers": 1} | changes)
    observer, perform = observer or Observer(), perform or worker.perform
    return search(str(leaves), str(out), settings, observer, time.monotonic(), finish, perform)
