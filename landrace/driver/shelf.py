"""Keep a run's checkpoints under their cap."""

from landrace.core.files import is_scratch
from landrace.core.state import RunState, checkpoint_name
from landrace.report.status import front


def keepers(state: RunState) -> set[str]:
    """The trainings whose checkpoints are never removed."""
    leaders = {candidate.family: candidate.id for candidate in reversed(state.ranked())}
    return {
        *leaders.values(),
        *(name for champions in state.rounds for name in champions.values()),
        *(
            name
            for names in (state.finalists or {}).values()
            for name in names
            if not state.crowned
        ),
        *(candidate.id for candidate in front(state)),
        *(t.id for t in state.trainings.values() if t.running_to or t.role == "reference"),
    }


class Shelf:
    def __init__(self, state: RunState, limit_bytes: float) -> None:
        self.state, self.limit_bytes = state, limit_bytes
        stored = state.store.entries("checkpoints")
        self._sizes = {
            name: stored.pop(checkpoint_name(name))[0]
            for name in state.trainings
            if checkpoint_name(name) in stored
        }
        # These were being written when a worker died.
        for name in filter(is_scratch, stored):
            state.store.delete(name)

    def note(self, training: str, size: int) -> None:
        self._sizes[training] = size
        if self.state.trainings[training].failure:
            self._remove(training)
        self.trim(self.limit_bytes)

    def trim(self, limit_bytes: float) -> int:
        """Remove the least promising until the rest fit. Returns the bytes freed."""
        before = total = sum(self._sizes.values())
        if total > limit_bytes:
            spare = self._sizes.keys() - keepers(self.state)
            for name in sorted(spare, key=lambda name: self.state.trainings[name].standing):
                if total > limit_bytes:
                    total -= self._remove(name)
        return before - total

    def _remove(self, training: str) -> int:
        self.state.store.delete(checkpoint_name(training))
        return self._sizes.pop(training)
