"""Run landrace's commands, and read what they leave."""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

LANDRACE = [sys.executable, "-P", "-m", "landrace"]


ROOT = Path(__file__).parents[2]


def flags(settings):
    return [
        word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")
    ]


def cli(*words, code=0, tracebacks=False, **options):
    done = subprocess.run([*LANDRACE, *map(str, words)], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stderr
    assert tracebacks or "Traceback" not in done.stderr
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


def example(page, marker, language="python"):
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return next(block for block in blocks if marker in block)


def own_training(folder):
    """A copy of `slow_training.py` in a folder of its own."""
    (folder / "code").mkdir()
    return Path(shutil.copy(ROOT / "tests/support/slow_training.py", folder / "code"))
