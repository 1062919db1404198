"""Which checkpoints a run keeps."""

from collections import defaultdict
from collections.abc import Collection
from itertools import chain

from landrace.runs import checkpoints
from landrace.runs.records import Origin, Role
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.runs.tuning import TunedCandidate, TuningState, folder_name
from landrace.util.files import is_scratch


def protected(state: RunState) -> set[str]:
    """The trainings whose checkpoints stay, whatever the limit."""
    contest = {} if state.champions_chosen or not state.finalists else state.finalists.finalists
    return {
        *(leader.id for leader in state.leaders.values()),
        *(name for champions in state.rounds for name in champions.values()),
        *(
            m.training
            for champions in state.rounds
            for c in champions.values()
            for m in state.trainings[c].members
        ),
        *chain.from_iterable(contest.values()),
        *(candidate.id for candidate in state.front()),
        *(member.training for candidate in state.front() for member in candidate.members),
        *(
            c.id
            for c in state.candidates
            if c.origin is Origin.FINE_TUNING and not state.champions_chosen
        ),
        *(t.id for t in state.with_role(Role.MEMBER)),
        *(t.id for t in state.trainings.values() if t.running_to or t.role is Role.REFERENCE),
    }


class Retention:
    """It removes only files that bear the name of one of the run's trainings."""

    def __init__(self, state: RunState, limit_bytes: float) -> None:
        self._state, self._limit_bytes = state, limit_bytes
        self._sizes: dict[str, dict[str, int]] = defaultdict(dict)
        """For each training, the bytes of each of its files."""
        for name, (size, _) in state.store.entries(checkpoints.FOLDER).items():
            if is_scratch(name):
                # It was being written when a worker died.
                state.store.delete(name)
            elif (parsed := checkpoints.parse_name(name)) and parsed[0] in state.trainings:
                self._sizes[parsed[0]][name] = size

    def after_job(self, training: Training) -> None:
        """Keep its latest checkpoint and any that was tested, and then keep to the limit."""
        if training.members:
            return
        files = self._sizes[training.id]
        stored = self._state.store.entries(f"{checkpoints.FOLDER}/{training.id}")
        files |= {name: size for name, (size, _) in stored.items() if checkpoints.parse_name(name)}
        latest = checkpoints.file_name(training.checkpoint)
        if training.failure or latest in stored:
            tested = [checkpoints.file_name(model.members[0]) for model in training.tests]
            if any(name not in files for name in tested):
                tested.append(checkpoints.format_1_name(training.id))
            self._remove(training.id, but=tested if training.failure else [latest, *tested])
        self.trim(self._limit_bytes)

    def trim(self, limit_bytes: float) -> int:
        """Remove those of the least promising until the rest fit. Returns the bytes freed."""
        before = total = sum(sum(files.values()) for files in self._sizes.values())
        if total > limit_bytes:
            spare = self._sizes.keys() - protected(self._state)
            for name in sorted(spare, key=lambda name: self._state.trainings[name].standing):
                if total > limit_bytes:
                    total -= self._remove(name)
        return before - total

    def _remove(self, training: str, but: Collection[str] = ()) -> int:
        store, files, freed = self._state.store, self._sizes[training], 0
        for name in [name for name in files if name not in but]:
            store.delete(name)
            freed += files.pop(name)
        store.remove_if_empty(f"{checkpoints.FOLDER}/{training}")
        return freed


class TunedFolders:
    """The folders of a user's own training. One that is removed is trained again if need be."""

    def __init__(self, state: TuningState) -> None:
        self._state, stored = state, state.store.entries(checkpoints.FOLDER)
        self._kept = {c: c.folder_bytes for c in state.candidates if c.folder_name in stored}

    def after_job(self, candidate: TunedCandidate, start_epoch: int) -> None:
        """Keep only what its latest job left, and nothing of one that failed."""
        if start_epoch:
            self._state.store.delete(folder_name(candidate.id, start_epoch))
        self._kept[candidate] = candidate.folder_bytes

    def trim(self, limit_bytes: float) -> int:
        """Remove those of the least promising until the rest fit. Returns the bytes freed."""
        before = total = sum(self._kept.values())
        for candidate in (
            sorted(self._kept, key=lambda c: c.standing) if total > limit_bytes else ()
        ):
            if total > limit_bytes and not (
                candidate is self._state.leader or candidate.running_to
            ):
                self._state.store.delete(candidate.folder_name)
                self._state.store.remove_if_empty(f"{checkpoints.FOLDER}/{candidate.id}")
                total -= self._kept.pop(candidate)
        return before - total
