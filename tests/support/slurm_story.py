"""A search under a real Slurm, on two nodes and then on one, requeued along the way."""

import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import psutil

from landrace.data.synthetic import draw_dataset
from tests.support import lab
from tests.support.commands import ROOT, cli_json, flags, journal, wait_for
from tests.support.tiny import TINY

NODES = (11, 12)
CONFIG = """
ClusterName=lab
SlurmctldHost=control({control})
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdLogFile={folder}/slurmd-%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=2
MailProg=/bin/true
NodeName=node[11-12] CPUs=2 RealMemory=9000
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def start_slurm(folder):
    lab.make_network(folder)
    hosts = [f"{lab.LAPTOP} control", *(f"10.77.0.{n} node{n}" for n in NODES)]
    (folder / "hosts").write_text("\n".join(["127.0.0.1 localhost", *hosts, ""]))
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, control=lab.LAPTOP))
    (folder / "munge.key").write_bytes(os.urandom(64))
    # Ray must leave loopback to reach the other node, which is all that this network has.
    os.environ.pop("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", None)
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    lab.shell(
        f"mount --bind {folder}/hosts /etc/hosts; hostname control; cd {folder}\n"
        f"munged --force --key-file={folder}/munge.key --socket={folder}/munge.socket "
        f"--pid-file={folder}/munge.pid --log-file={folder}/munge.log --seed-file={folder}/seed "
        "2>/dev/null; slurmctld"
    )
    for n in NODES:
        (folder / f"spool-node{n}").mkdir()
        lab.shell(
            f"ip netns add node{n}; ip link add m{n} type veth peer name eth0 netns node{n}\n"
            f"ip link set m{n} master lab up; "
            f"nsenter --net=/run/netns/node{n} unshare --uts bash -ec '"
            f"hostname node{n}; ip link set lo up; ip addr add 10.77.0.{n}/24 dev eth0; "
            "ip link set eth0 up; slurmd'"
        )


def slurm(*words):
    return subprocess.check_output(list(map(str, words)), text=True).strip()


def main(folder):
    start_slurm(folder)
    draw_dataset(folder / "leaves", per_class=20, side=64)
    run, log = folder / "run", folder / "job.log"

    def events(kind):
        return [entry for entry in journal(run) if entry["kind"] == kind]

    def wait(condition):
        def checked():
            time.sleep(0.2)
            found = condition()
            assert found or slurm("squeue", "--noheader"), log.read_text()
            return found

        return wait_for(checked, 300)

    command = ["search", folder / "leaves", "--out", run, "--budget", "120epochs", *flags(TINY)]
    size = ["--nodes=2", "--cpus-per-task=1", "--mem=8000", f"--output={log}"]
    job = slurm("sbatch", "--parsable", *size, ROOT / "cluster/slurm.sbatch", *command)
    wait(lambda: len(events("result")) > 2)
    print("the time limit is near", flush=True)
    slurm("scancel", "--batch", "--signal=USR1", job)
    wait(lambda: slurm("squeue", "--noheader", "--format=%T") == "PENDING")
    slurm(
        "scontrol",
        "update",
        f"JobId={job}",
        "NumNodes=1-1",
        "NumTasks=1",
        "NumCPUs=1",
        "StartTime=now",
    )
    before = events("result")
    wait(lambda: len(events("result")) > len(before) + 1)
    print("pre-empted", flush=True)
    slurm("scontrol", "requeue", job)
    wait(lambda: not slurm("squeue", "--noheader"))

    assert "JobState=COMPLETED" in slurm("scontrol", "show", "job", job), log.read_text()
    assert [e["state"] for e in events("ended")] == ["interrupted", "interrupted", "finished"]
    assert [(e["workers"], e["threads"]) for e in events("started")] == [(2, 1), (1, 1), (1, 1)]
    results = events("result")
    assert results[: len(before)] == before and not any(event["failure"] for event in results)
    assert Counter(e["id"] for e in results) == Counter(e["id"] for e in events("job"))
    assert all(c["test"] for c in cli_json("status", run)["champions"].values())
    wait_for(
        lambda: (
            not any(p.name() == "raylet" and p.status() != "zombie" for p in psutil.process_iter())
        ),
        20,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
