"""Write a job's checkpoints while it trains. Losing one costs time but never changes a result."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext, suppress

from safetensors.torch import save
from torch import Tensor

from landrace.runs.checkpoints import checkpoint_metadata, file_name
from landrace.runs.predictions import ValidationLogits
from landrace.runs.records import Checkpoint, Epoch
from landrace.util.store import Store


class CheckpointWriter:
    """Each checkpoint is a new file. It replaces only the one that this job wrote before it."""

    def __init__(self, store: Store, training: str) -> None:
        self._store, self._training = store, training
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None
        self._previous: Checkpoint | None = None

    @property
    def busy(self) -> bool:
        return self._writing is not None and not self._writing.done()

    def save(
        self,
        tensors: dict[str, Tensor],
        history: list[Epoch],
        answers: ValidationLogits | None = None,
        needed: bool = True,
    ) -> None:
        """Returns at once. If it is `needed`, a failure is raised by the next `save` or `wait`."""
        self.wait()
        checkpoint = Checkpoint(self._training, len(history))
        metadata = checkpoint_metadata(history)
        on_host = {key: tensor.cpu() for key, tensor in tensors.items()}

        def write() -> None:
            with nullcontext() if needed else suppress(OSError):
                if answers:
                    answers.write(self._store, checkpoint)
                self._store.write(file_name(checkpoint), save(on_host, metadata))
                self._replace_previous(checkpoint)

        self._writing = self._thread.submit(write)

    def _replace_previous(self, checkpoint: Checkpoint) -> None:
        previous, self._previous = self._previous, checkpoint
        if previous and previous != checkpoint:
            with suppress(OSError):
                self._store.delete(file_name(previous))
                self._store.delete(ValidationLogits.name(previous))

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()
