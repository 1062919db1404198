"""A training's latest state, in the run. Losing one costs time but never changes a result."""

import json
from concurrent.futures import Future, ThreadPoolExecutor

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from landrace.core.state import Epoch, checkpoint_name
from landrace.core.store import Store

CHECKPOINT_FORMAT = "1"


class Checkpoint:
    def __init__(self, store: Store, training: str) -> None:
        self.store, self.name = store, checkpoint_name(training)
        self.size = 0
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def load(self) -> tuple[dict[str, Tensor], list[Epoch]]:
        """Nothing, if the file is absent or torn."""
        try:
            with self.store.local(self.name) as path, safe_open(path, "pt") as file:
                self.size = path.stat().st_size
                tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
                return tensors, json.loads(file.metadata()["history"])
        except (FileNotFoundError, SafetensorError):
            return {}, []

    @property
    def busy(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def save(self, tensors: dict[str, Tensor], history: list[Epoch]) -> None:
        """Write while training goes on. A failure is raised by the next `save` or `wait`."""
        self.wait()
        metadata = {"format": CHECKPOINT_FORMAT, "history": json.dumps(history)}
        on_host = {name: tensor.cpu() for name, tensor in tensors.items()}

        def write() -> None:
            content = save(on_host, metadata)
            self.store.write(self.name, content)
            self.size = len(content)

        self._writing = self._writer.submit(write)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()
