"""Ends a private Ray's processes and removes its folder, however its driver ended.

Ray's two agents would otherwise run on after a `kill -9` of the driver.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

MARK = "LANDRACE_RAY_FOLDER"
"""Every process of a private Ray inherits this variable."""


@contextmanager
def reaping(folder: str) -> Iterator[None]:
    command = [sys.executable, "-P", "-m", __name__, folder]
    # Leaving the block closes its standard input, as the driver's death would.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        yield


def _kill_marked(folder: str) -> int:
    killed = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == folder:
                process.kill()
                killed += 1
    return killed


if __name__ == "__main__":
    # Slurm signals every process of a job, and this one has to outlast the others.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.read(0, 1)
    # A process may have been starting another as it was killed.
    for _ in range(20):
        if not _kill_marked(sys.argv[1]):
            break
        time.sleep(0.1)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
