"""Write a job's checkpoints while it trains. Losing one costs time but never changes a result."""

from concurrent.futures import Future, ThreadPoolExecutor

from safetensors.torch import save
from torch import Tensor

from landrace.runs.checkpoints import checkpoint_metadata, file_name
from landrace.runs.records import Checkpoint, Epoch
from landrace.util.store import Store


class CheckpointWriter:
    """Each checkpoint is a new file. It replaces only the one that this job wrote before it."""

    def __init__(self, store: Store, training: str) -> None:
        self._store, self._training = store, training
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._previous: str | None = None

    @property
    def busy(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def save(self, tensors: dict[str, Tensor], history: list[Epoch]) -> None:
        """Returns at once. A failure is raised by the next `save` or `wait`."""
        self.wait()
        name = file_name(Checkpoint(self._training, len(history)))
        metadata = checkpoint_metadata(history)
        on_host = {key: tensor.cpu() for key, tensor in tensors.items()}

        def write() -> None:
            self._store.write(name, save(on_host, metadata))
            if self._previous not in (None, name):
                self._store.delete(str(self._previous))
            self._previous = name

        self._writing = self._thread.submit(write)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()
