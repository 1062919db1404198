"""The mirror runs in a process of its own, so that no fault of MLflow's can stop a search."""

import os
import subprocess
import sys
import threading
from contextlib import suppress

from landrace.runs.base_state import BaseState
from landrace.util.errors import last_line
from landrace.util.guards import without_secrets

TARGET_VARIABLE = "LANDRACE_MIRROR_TO"
_LONGEST_PAUSE_SECONDS = 120


class MirrorProcess:
    """Keeps a mirror process alive. It ends when its standard input does, so never outlives us."""

    def __init__(
        self, state: BaseState, uri: str, keep_index: bool = True, delay_seconds: float = 0.0
    ) -> None:
        flags = [] if keep_index else ["--no-index"]
        self._command = [
            sys.executable,
            "-P",
            "-m",
            "landrace.tracking.mirror",
            str(state.store),
            *flags,
        ]
        # The address may hold a password, and a command line is public.
        self._environment = os.environ | {TARGET_VARIABLE: uri, "OPENBLAS_NUM_THREADS": "1"}
        self._problem = "it did not answer in time"
        self._finishing, self._stopped = threading.Event(), False
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._thread = threading.Thread(target=self._supervise, args=(delay_seconds,), daemon=True)
        self._thread.start()

    def _supervise(self, delay_seconds: float) -> None:
        self._finishing.wait(delay_seconds)
        pause = 5.0
        while True:
            with self._lock:
                if self._stopped:
                    return
                last_try = self._finishing.is_set()
                process = self._process = subprocess.Popen(
                    self._command,
                    env=self._environment,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
                if last_try:
                    self._ask_to_finish()
            assert process.stderr
            with process.stderr:
                errors = process.stderr.read().decode(errors="replace")
            if process.wait() == 0:
                self._problem = ""
                return
            if errors.strip():
                self._problem = without_secrets(last_line(Exception(errors)))[:400]
            if last_try:
                return
            self._finishing.wait(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _ask_to_finish(self) -> None:
        if self._process and self._process.stdin:
            with suppress(OSError):
                os.write(self._process.stdin.fileno(), b"f")

    def finish(self, patience_seconds: float | None) -> str:
        """Wait for the mirror to catch up. Returns why it did not, or nothing."""
        with self._lock:
            self._finishing.set()
            self._ask_to_finish()
        self._thread.join(patience_seconds)
        self.stop()
        return self._problem

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            self._finishing.set()
            if self._process:
                self._process.kill()
        self._thread.join()
