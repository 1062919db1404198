"""The failures that stop a whole run, and not only a candidate."""

from collections.abc import Iterable

from landrace.runs.candidate import RunCandidate
from landrace.runs.records import Failure, FailureKind
from landrace.util.errors import LandraceError
from landrace.util.guards import without_secrets

FAILURES_TO_STOP = 4


def stop_for_the_environment(failure: Failure | None) -> None:
    if failure and failure.kind is FailureKind.ENVIRONMENT:
        raise LandraceError(
            f"A worker had to stop: {without_secrets(failure.cause)}. Nothing finished is "
            "lost. Put that right, and run the same command to resume."
        )


class FirstFailures:
    """If the first jobs all fail alike, the fault is in the machine, the data or the code."""

    def __init__(self, candidates: Iterable[RunCandidate], jobs: str = "jobs") -> None:
        self._jobs = jobs
        self._any_success = any(candidate.has_score for candidate in candidates)
        self._kinds: list[FailureKind] = []

    def add(self, failure: Failure | None) -> None:
        """Take the outcome of a job. It raises once more candidates would not help."""
        self._any_success |= not failure
        if failure and not self._any_success:
            self._kinds.append(failure.kind)
            if self._kinds[-FAILURES_TO_STOP:] == [failure.kind] * FAILURES_TO_STOP:
                raise LandraceError(
                    f"The first {FAILURES_TO_STOP} {self._jobs} failed alike: {failure}"
                )
