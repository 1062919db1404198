"""Runs and data on an S3 server that is slow, away for a while, or shared with another driver."""

import json
import threading

import boto3
import numpy as np
import pytest
from moto.server import ThreadedMotoServer

from landrace.data.cache import build_cache
from landrace.data.loading import load_dataset
from landrace.data.sources.remote import download
from landrace.execution.pool import Pool
from landrace.recipes.layers import Shape
from landrace.recipes.recipe import DataOptions
from landrace.runs import lease
from landrace.runs.events import Ended
from landrace.runs.journal import Journal
from landrace.train.shared_files import INPUTS
from landrace.util import s3
from landrace.util.errors import InputError, LandraceError
from landrace.util.store import Store
from landrace.util.units import Spent
from landrace.workflows.inputs import image_files
from landrace.workflows.observer import Observer
from tests.support.searches import search_in_process
from tests.support.servers import free_port


@pytest.fixture(scope="module")
def address():
    server = ThreadedMotoServer("127.0.0.1", port := free_port(), verbose=False)
    server.start()
    yield f"http://127.0.0.1:{port}"
    server.stop()


@pytest.fixture
def store(address, monkeypatch, request):
    monkeypatch.setenv("AWS_ENDPOINT_URL", address)
    monkeypatch.setattr(s3, "_PAUSE_SECONDS", 0.05)
    bucket = request.node.name.replace("_", "-")[:50].strip("-")
    boto3.client("s3").create_bucket(Bucket=bucket)
    return Store(f"s3://{bucket}/a run")


@pytest.fixture
def requests(store):
    """The operations that are sent from here on."""
    sent, events = [], s3._client().meta.events

    def note(model, **_):
        sent.append(model.name)

    events.register("before-call.s3", note)
    yield sent
    events.unregister("before-call.s3", note)


def test_a_bucket_behaves_as_a_folder_does(store, tmp_path):
    def story(place):
        (tmp_path / "big").write_bytes(np.random.default_rng(0).bytes(20_000_000))
        place.upload(tmp_path / "big", "a/b+ü.bin")
        place.write("ab", b"1")
        place.download("a/b+ü.bin", tmp_path / "back")
        told = [(tmp_path / "back").read_bytes() == (tmp_path / "big").read_bytes()]
        told += [place.names(), place.names("a"), place.contents(), place.exists("a")]
        told += [place.replace("ab", old, b"2") for old in (None, b"0", b"1")]
        place.delete("a")
        return [*told, place.names(), place.read("ab"), place.read_if_there("a/b+ü.bin")]

    assert story(store) == story(Store(tmp_path / "folder"))


def test_an_outage_is_waited_out_only_by_a_run(store, address, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(OSError, match="Could not connect"):
        store.write("file", b"1")
    threading.Timer(3, monkeypatch.setenv, ["AWS_ENDPOINT_URL", address]).start()
    with s3.waiting_out_outages():
        store.write("file", b"1")
        with pytest.raises(FileNotFoundError):
            store.read("other")
    assert store.read("file") == b"1" and s3.OUTAGE_SECONDS > 300


def test_a_lease_is_read_in_one_request_and_never_written_over(store, requests, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.01)
    first = lease.Lease(store, Spent)
    first.acquire()
    monkeypatch.setattr(lease, "_holder_alive", lambda found: None)
    assert all(lease.read_lease(store) for _ in range(30))
    with pytest.raises(InputError, match="in use"):
        lease.Lease(store, Spent).acquire()
    assert "HeadObject" not in requests
    first.release()
    # A renewal that an outage held up, until after another driver had taken over.
    store.write(lease.LEASE_FILE, json.dumps({"owner": "second"}).encode())
    assert not first._write(over=b"its own") and lease.read_lease(store)["owner"] == "second"


def test_two_drivers_cannot_write_one_entry(store):
    first, second = Journal(store), Journal(store)
    first.append(Ended("finished"))
    with pytest.raises(LandraceError, match="Another landrace"):
        second.append(Ended("failed"))
    assert [event.state for event in Journal(store).read_new()] == ["finished"]


def test_an_archive_is_fetched_without_listing_its_bucket(store, requests):
    bucket = Store(str(store).rpartition("/")[0])
    bucket.write("leaves.zip", b"zip")
    assert download(f"{bucket}/leaves.zip").read_bytes() == b"zip"
    assert not any(name.startswith("List") for name in requests)


def test_a_node_fetches_photographs_and_makes_the_same_pixels(store, leaves, tmp_path, monkeypatch):
    dataset, shapes = load_dataset(str(leaves), DataOptions(), 0), {Shape(48, 64), Shape(64, 64)}
    cluster = type("Cluster", (Pool,), {"has_other_nodes": True})(None)
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path / "head"))
    files = image_files(dataset, shapes, cluster, Observer())
    (sent,) = {file.sent for file in files.values()}
    assert sent.size < sum(file.size for file in files.values()) / 2
    store.upload(sent.path, sent.key)
    sent.path.unlink()
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path / "node"))
    fetched = {shape: file.fetch(store).read_bytes() for shape, file in files.items()}
    monkeypatch.setenv("LANDRACE_CACHE", str(tmp_path / "laptop"))
    own = build_cache(dataset.cached_images(), shapes)
    assert fetched == {shape: path.read_bytes() for shape, path in own.items()}


def test_a_run_that_fails_leaves_nothing_billing(store, leaves):
    bucket, client = str(store).split("/")[2], boto3.client("s3")

    class Failing(Observer):
        def say(self, text):
            if text.startswith("Cache"):
                store.write(f"{INPUTS}/cache.npy", b"1")
                for key in ("a run/checkpoints/cut", "another run/going"):
                    client.create_multipart_upload(Bucket=bucket, Key=key)
                raise LandraceError("it fails")

    with pytest.raises(LandraceError, match="it fails"):
        search_in_process(leaves, store, observer=Failing())
    uploads = client.list_multipart_uploads(Bucket=bucket)["Uploads"]
    assert not store.names("inputs") and [u["Key"] for u in uploads] == ["another run/going"]
