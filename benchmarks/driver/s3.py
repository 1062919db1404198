"""Against SeaweedFS behind 30 ms of latency: how soon a node is ready, and a stopped server."""

import argparse
import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Process
from pathlib import Path

import boto3

from benchmarks.common import print_table
from landrace.data.loading import load_dataset
from landrace.execution.pool import Pool
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions
from landrace.runs.state import read_run
from landrace.train.shared_files import SharedFile
from landrace.util.store import Store
from landrace.workflows.inputs import image_files
from landrace.workflows.observer import Observer

SERVER, DELAYED, LATENCY_SECONDS = 8333, 8334, 0.030
SIZES = (64, 96, 128, 160, 192, 224, 256)


async def _forward(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float
) -> None:
    with suppress(OSError):
        while data := await reader.read(2**22):
            if delay and data[:4] in (b"GET ", b"HEAD", b"PUT ", b"POST", b"DELE"):
                await asyncio.sleep(delay)
            writer.write(data)
            await writer.drain()
    writer.close()


async def _delay_each_request() -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            back, on = await asyncio.open_connection("127.0.0.1", SERVER, limit=2**22)
        except OSError:
            writer.close()
            return
        await asyncio.gather(_forward(reader, on, LATENCY_SECONDS), _forward(back, writer, 0))

    await (await asyncio.start_server(connect, "127.0.0.1", DELAYED, limit=2**22)).serve_forever()


@contextmanager
def server(folder: Path) -> Iterator[None]:
    options = [
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-master.volumeSizeLimitMB=1024",
        "-volume.max=20",
    ]
    command = ["weed", "server", "-s3", "-master.telemetry=false", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as weed:
        while socket.socket().connect_ex(("127.0.0.1", SERVER)):
            time.sleep(0.2)
        try:
            yield
        finally:
            weed.terminate()


def readiness(data: str, folder: Path) -> None:
    """A node gets the 224 px cache for its first job, and then the other sizes."""
    from pyarrow import fs

    store, shapes = (
        Store("s3://bench/run"),
        [Shape(n, n) for n in sorted(SIZES, key=lambda n: n != 224)],
    )
    os.environ["LANDRACE_CACHE"] = str(folder / "head")
    dataset, cluster = load_dataset(data, DataOptions(), 0), Pool(None)
    cluster.has_other_nodes = True
    decoded = image_files(dataset, set(shapes), cluster, Observer())
    cached = {shape: SharedFile.of(path) for shape, path in dataset.cache(shapes).items()}
    for file in {*cached.values(), *(file.sent for file in decoded.values())}:
        store.upload(file.path, file.key)
        file.path.unlink()
    os.sync()
    arrow = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"], region="us-east-1")

    def with_pyarrow(file: SharedFile) -> Path:
        fs.copy_files(f"bench/run/{file.key}", str(folder / "copy"), source_filesystem=arrow)
        return folder / "copy"

    arms = {
        "The cache through pyarrow": (cached, with_pyarrow),
        "The cache in parallel parts": (cached, lambda file: file.fetch(store)),
        "The photographs, decoded on the node": (decoded, lambda file: file.fetch(store)),
    }
    rows = []
    for number, (name, (files, fetch)) in enumerate(arms.items()):
        os.environ["LANDRACE_CACHE"], began, times = str(folder / f"node{number}"), time.time(), []
        for shape in shapes:
            fetch(files[shape]).unlink()
            times.append(time.time() - began)
        sent = sum(file.size for file in {file.sent for file in files.values()})
        rows.append([name, f"{sent / 1e6:.0f} MB", f"{times[0]:.1f} s", f"{times[-1]:.1f} s"])
    print_table(["", "Fetched", "First job", "All seven sizes"], rows)


def outage(data: str, folder: Path, seconds: int) -> None:
    run, store = "s3://bench/outage", Store("s3://bench/outage")
    command = [
        sys.executable,
        "-m",
        "landrace",
        "search",
        data,
        "--out",
        run,
        "--budget",
        "30epochs",
    ]
    for setting in ("family=resnet", "image_size=64", "epochs=4", "frozen_stages=3", "block=basic"):
        command += ["--set", setting]
    for stage in range(1, 5):
        command += ["--set", f"depth{stage}=1"]
    with server(folder):
        search = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        while len(store.names("journal")) < 10 and search.poll() is None:
            time.sleep(0.5)
    time.sleep(seconds)
    with server(folder):
        status, state = search.wait(), read_run(run)
    failures = sum(bool(training.failure) for training in state.trainings.values())
    print(f"Stopped for {seconds} s: exit status {status}, {state.ending}, {failures} failures.")


def main(data: str, parts: list[str], outage_seconds: int) -> None:
    keys = dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "benchmark")
    os.environ.update(keys, AWS_EC2_METADATA_DISABLED="true", AWS_DEFAULT_REGION="us-east-1")
    os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{DELAYED}"
    Process(target=lambda: asyncio.run(_delay_each_request()), daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        (stored := Path(scratch, "s3")).mkdir()
        with server(stored):
            boto3.client("s3").create_bucket(Bucket="bench")
            if "ready" in parts:
                readiness(data, Path(scratch))
        if "outage" in parts:
            outage(data, stored, outage_seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--parts", nargs="+", default=["ready", "outage"])
    parser.add_argument("--outage-seconds", type=int, default=120)
    main(**vars(parser.parse_args()))
