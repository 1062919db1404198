"""A lab of machines on one computer: each has its own network, processes, home and /tmp/ray.

Everything here runs inside a network namespace that has no way out.
"""

import os
import shutil
import signal
import site
import socket
import subprocess
import sys
from pathlib import Path

import psutil

from tests.support.commands import wait_for

LAPTOP = "10.77.0.1"
S3_PORT = 8333
# Where each machine has its own disk.
DISK = "/mnt"
ENVIRONMENT = {
    "AWS_ENDPOINT_URL": f"http://{LAPTOP}:{S3_PORT}",
    "AWS_ACCESS_KEY_ID": "testing-key",
    "AWS_SECRET_ACCESS_KEY": "testing-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "HF_HUB_OFFLINE": "1",
    # pip takes the packages that are installed here, and builds the checkout with them.
    "PIP_NO_INDEX": "1",
    "PIP_NO_BUILD_ISOLATION": "0",
}


def shell(script):
    subprocess.run(["bash", "-euc", script], check=True)


def listening(address, port):
    with socket.socket() as probe:
        return probe.connect_ex((address, port)) == 0


def make_network(folder):
    shell(
        f"ip link set lo up; ip link add lab type bridge; ip addr add {LAPTOP}/24 dev lab\n"
        "ip link set lab address 02:00:00:00:00:01 up; mount -t tmpfs none /run; mkdir /run/sshd\n"
        f"ssh-keygen -q -t ed25519 -N '' -f {folder}/key"
    )


def start_s3(folder):
    (folder / "s3").mkdir()
    options = [
        f"-dir={folder}/s3",
        f"-ip={LAPTOP}",
        "-master.volumeSizeLimitMB=512",
        "-volume.max=20",
    ]
    with (folder / "s3.log").open("w") as log:
        subprocess.Popen(
            ["weed", "server", "-s3", "-master.telemetry=false", *options], stdout=log, stderr=log
        )
    wait_for(lambda: listening(LAPTOP, S3_PORT))


class Machine:
    def __init__(self, folder, number, hidden):
        self.address, self.disk = f"10.77.0.{number}", folder / f"machine{number}"
        self.home, self._hidden, self._boots = self.disk / "home", [*hidden, folder], 0
        shutil.copytree(folder / "skeleton", self.disk, symlinks=True)

    def boot(self):
        self._boots += 1
        link = f"m{self.address[8:]}b{self._boots}"
        shutil.rmtree(self.disk / "tmp", ignore_errors=True)
        (self.disk / "tmp").mkdir()
        script = (
            f"mount --bind {self.disk} {DISK}; mount --bind {DISK}/passwd /etc/passwd\n"
            f"mount --bind {DISK}/hosts /etc/hosts; mount -t tmpfs none /dev/shm\n"
            + "".join(f"mount -t tmpfs none {path}\n" for path in self._hidden)
            + f"read; hostname node{self.address[8:]}; ip link set lo up\n"
            f"ip addr add {self.address}/24 dev eth0; ip link set eth0 up\n"
            f"/usr/sbin/sshd -f {DISK}/sshd_config; sleep infinity & wait"
        )
        isolate = [
            "unshare",
            "--net",
            "--mount",
            "--uts",
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
        ]
        self._process = subprocess.Popen(
            [*isolate, "bash", "-ec", script], stdin=subprocess.PIPE, cwd="/"
        )
        (self._first,) = wait_for(psutil.Process(self._process.pid).children)
        shell(
            f"ip link add {link} type veth peer name eth0 address "
            f"02:00:00:00:00:{self.address[8:]} "
            f"netns {self._first.pid}; ip link set {link} master lab up"
        )
        self._process.stdin.write(b"\n")
        self._process.stdin.flush()
        wait_for(lambda: listening(self.address, 22))

    def processes(self):
        return [
            " ".join(p.info["cmdline"] or [])
            for p in psutil.process_iter(["cmdline"])
            if self._first in p.parents()
        ]

    def pull_the_plug(self):
        os.kill(self._first.pid, signal.SIGKILL)
        self._process.wait()


def make_skeleton(folder, threads):
    """A machine's disk: SSH, and a Python that can see the packages installed here."""
    disk = folder / "skeleton"
    home = disk / "home"
    (home / ".ssh").mkdir(parents=True)
    shutil.copy(folder / "key.pub", home / ".ssh/authorized_keys")
    shutil.copy2(folder / "key", disk / "host_key")
    users = Path("/etc/passwd").read_text().replace(":/root:", f":{DISK}/home:", 1)
    (disk / "passwd").write_text(users)
    (disk / "hosts").write_text(
        "127.0.0.1 localhost\n" + "".join(f"10.77.0.{n} node{n}\n" for n in range(10, 20))
    )
    variables = ENVIRONMENT | {"TMPDIR": f"{DISK}/tmp", "RAY_TMPDIR": f"{DISK}/tmp"} | threads
    (disk / "sshd_config").write_text(
        f"HostKey {DISK}/host_key\nStrictModes no\nPidFile none\nUsePAM yes\n"
        f"SetEnv {' '.join(f'{name}={value}' for name, value in variables.items())}\n"
    )
    (home / ".bashrc").touch()
    environment = home / "landrace-env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    (next(environment.glob("lib/*/site-packages")) / "here.pth").write_text(
        site.getsitepackages()[0]
    )
    for name, module in (("pip", "pip"), ("ray", "ray.scripts.scripts")):
        script = environment / "bin" / name
        script.write_text(f'#!/bin/sh\nexec {DISK}/home/landrace-env/bin/python -m {module} "$@"\n')
        script.chmod(0o755)
