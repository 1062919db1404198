"""A training that notes each node that it ran on in its folder. Cluster tests tune it."""

import socket
import time

from landrace import Float

space = {"x": Float(0, 1)}


def train(job):
    path = job.folder / "nodes.txt"
    nodes = path.read_text().split() if job.start_epoch else []
    assert len(nodes) == job.start_epoch
    for epoch in range(job.start_epoch, job.stop_epoch):
        time.sleep(0.3)
        nodes.append(socket.gethostname())
        job.report(-abs(job.genes["x"] - 0.3) - 1 / (epoch + 1))
    path.write_text(" ".join(nodes))
