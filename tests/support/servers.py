"""Start a real server on loopback."""

import os
import signal
import socket
import subprocess
import urllib.request
from contextlib import contextmanager, suppress

from tests.support.commands import wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def answers(address):
    with suppress(OSError), urllib.request.urlopen(address, timeout=5):
        return True
    return False


@contextmanager
def serving(command, health, **options):
    server = subprocess.Popen(command, start_new_session=True, **options)
    try:
        wait_for(lambda: answers(health))
        yield server
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
