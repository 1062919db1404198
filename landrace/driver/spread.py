"""Spread one training over several workers with Ray Train, at the recipe's batch size."""

import json
import tempfile
import threading
from contextlib import suppress
from dataclasses import asdict, replace

from ray import train
from ray.train.torch import TorchConfig, TorchTrainer

from landrace.core.errors import LandraceError, last_line
from landrace.core.store import Store
from landrace.driver.orders import Order, Outcome, Pulse, Schedule, Workshop
from landrace.driver.pool import Pool
from landrace.driver.worker import perform

_NEWS_SECONDS = 2
_RESTARTS = 3


def _news(shop: Workshop) -> str:
    return f"{shop.scratch}/spread.json"


def _on_each_worker(order: Order, shop: Workshop) -> None:
    """The first worker tells the driver through the run, which every node can write."""
    store, pulse, done = Store(shop.run), Pulse(), threading.Event()
    leads = train.get_context().get_world_rank() == 0

    def tell() -> None:
        while leads and not done.wait(_NEWS_SECONDS):
            store.write(_news(shop), json.dumps({"history": pulse.history}).encode())

    teller = threading.Thread(target=tell, daemon=True)
    teller.start()
    try:
        outcome = perform(order, shop, pulse)
    finally:
        done.set()
        teller.join()
    if outcome.fault or (outcome.failure or "").startswith("out of memory"):
        # The other workers are waiting for this one, so the whole group has to stop.
        raise RuntimeError(outcome.fault or outcome.failure)
    if leads:
        store.write(_news(shop), json.dumps(asdict(outcome)).encode())


def _train(order: Order, shop: Workshop, pool: Pool, schedule: Schedule) -> Outcome | None:
    """None if it ran out of memory, and smaller micro-batches are left to try."""
    store, done = Store(shop.run), threading.Event()
    store.delete(_news(shop))

    def listen() -> None:
        while not done.wait(_NEWS_SECONDS):
            with suppress(OSError):
                schedule.progress(order, json.loads(store.read(_news(shop)))["history"])

    # NCCL cannot put two workers on one GPU.
    backend = "nccl" if pool.bundle.get("GPU") == 1 else "gloo"
    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        with tempfile.TemporaryDirectory(dir=pool.scratch, ignore_cleanup_errors=True) as scratch:
            TorchTrainer(
                lambda: _on_each_worker(order, shop),
                torch_config=TorchConfig(backend=backend),
                scaling_config=train.ScalingConfig(
                    num_workers=pool.workers,
                    use_gpu="GPU" in pool.bundle,
                    resources_per_worker=pool.bundle,
                ),
                run_config=train.RunConfig(
                    storage_path=scratch
                    if store.folder and pool.scratch
                    else f"{store}/{shop.scratch}",
                    failure_config=train.FailureConfig(max_failures=_RESTARTS),
                ),
            ).fit()
    except train.TrainingFailedError as error:
        cause = last_line(error)
        if "out of memory" in cause and order.micro_batches < order.recipe.batch_size // 2:
            return None
        raise LandraceError(f"The training failed: {cause}") from None
    finally:
        done.set()
        listener.join()
    return Outcome(**json.loads(store.read(_news(shop))))


def run_spread(schedule: Schedule, shop: Workshop, pool: Pool) -> None:
    while order := schedule.next():
        outcome = None
        if order.kind == "test":
            outcome = pool.run(perform, order, shop, Pulse(), retries=_RESTARTS)
        while not (outcome := outcome or _train(order, shop, pool, schedule)):
            order = replace(order, micro_batches=2 * order.micro_batches)
        schedule.finish(order, outcome)
