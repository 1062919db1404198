"""`Study` hands out jobs and takes their results."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from landrace.recipes.genes import Gene, Genome
from landrace.runs.candidate import Candidate, Population
from landrace.search.chooser import Affordable, Chooser
from landrace.search.history import History, Proposal, default_rungs
from landrace.search.space import Space
from landrace.search.strategy import Strategy
from landrace.util.errors import InputError
from landrace.util.pareto import pareto_front


@dataclass(frozen=True)
class Job:
    """Train `candidate` from `start_epoch` epochs done to `stop_epoch` epochs done."""

    candidate: int
    genes: Genome
    start_epoch: int
    stop_epoch: int
    parents: tuple[int, ...] = ()


class Study:
    """A search over any space, with early stopping by rungs. See docs/study.md."""

    def __init__(
        self,
        space: Mapping[str, Gene],
        *,
        max_epochs: int = 1,
        budget_epochs: float = math.inf,
        strategy: str | type[Strategy] = "evolution",
        seed: int = 0,
        feasible: Callable[[Genome], bool] | None = None,
        initial: Iterable[Genome] = (),
        cost: Callable[[Genome], float] | None = None,
        minimize: Callable[[Genome], float] | None = None,
        rungs: Sequence[int] | None = None,
    ) -> None:
        if max_epochs < 1 or budget_epochs < max_epochs:
            raise InputError("max_epochs must be at least 1, and budget_epochs at least max_epochs")
        steps = tuple(sorted({*(rungs or default_rungs(max_epochs)), max_epochs}))
        if steps[0] < 1 or steps[-1] > max_epochs:
            raise InputError(f"rungs must be from 1 to max_epochs, not {list(steps)}")
        self.max_epochs, self.seed = max_epochs, seed
        self._history = History(Space(space), steps, Population(), budget_epochs, cost, minimize)
        self._chooser = Chooser(
            self._history, strategy, seed, feasible or (lambda _: True), initial
        )

    @property
    def candidates(self) -> list[Candidate[int]]:
        return self._history.candidates

    @property
    def spent_epochs(self) -> int:
        """Those of every job that has been handed out."""
        return self._history.population.spent_epochs

    @property
    def rungs(self) -> tuple[int, ...]:
        return self._history.rungs

    @property
    def best(self) -> Candidate[int] | None:
        """The best at the highest rung reached, or None before any result."""
        return max(self._history.scored(), key=lambda c: c.standing, default=None)

    @property
    def front(self) -> list[Candidate[int]]:
        """The finished candidates that no other beats on both the score and `minimize`."""
        size = self._history.minimize or (lambda genes: 0.0)
        finished = [c for c in self._history.scored() if c.epochs == self.max_epochs]
        return [finished[i] for i in pareto_front([(c.score, size(c.genes)) for c in finished])]

    @property
    def done(self) -> bool:
        """No job is out, and none will start."""
        return not any(c.running_to for c in self.candidates) and self._chooser.exhausted

    def ask(self, affordable: Affordable | None = None) -> Job | None:
        """The next job, or None if nothing can start now.

        `affordable(genes, epochs_done)` can rule out jobs for a budget of the caller's own.
        """
        chosen = self._chooser.choose(affordable)
        if isinstance(chosen, Proposal):
            return self.add(
                Job(len(self.candidates), chosen.genes, 0, self.rungs[0], chosen.parents)
            )
        return self.resume(chosen.id) if chosen else None

    def resume(self, candidate: int) -> Job:
        """The job that takes a paused candidate to its next rung, whatever its rank."""
        c = self.candidates[candidate]
        return self.add(Job(c.id, dict(c.genes), c.epochs, self._history.next_rung(c), c.parents))

    def add(self, job: Job) -> Job:
        """Count a job as handed out. To rebuild a study, add and tell its jobs in their order."""
        if job.candidate == len(self.candidates):
            self._history.population.add(Candidate(job.candidate, dict(job.genes), job.parents))
        self.candidates[job.candidate].running_to = job.stop_epoch
        self._history.population.job_started(job.stop_epoch - job.start_epoch)
        return job

    def tell(self, job: Job, scores: Iterable[float] | float, seconds: float = 0.0) -> None:
        """Report one score for each epoch of the job. Higher is better."""
        values = [float(s) for s in scores] if isinstance(scores, Iterable) else [float(scores)]
        if not all(map(math.isfinite, values)):
            self.fail(job, "a score was not finite")
            return
        if len(values) != job.stop_epoch - job.start_epoch:
            raise InputError(
                f"The job ran from epoch {job.start_epoch} to {job.stop_epoch}, so it needs "
                f"{job.stop_epoch - job.start_epoch} scores, not {len(values)}."
            )
        candidate = self._take_back(job)
        candidate.scores += values
        candidate.seconds += seconds

    def fail(self, job: Job, reason: str) -> None:
        """Report that a job failed. Its candidate is never continued, bred from or best."""
        self._take_back(job).failure = reason or "failed"

    def _take_back(self, job: Job) -> Candidate[int]:
        candidate = self.candidates[job.candidate]
        if candidate.running_to is None or candidate.epochs != job.start_epoch:
            raise InputError(f"This job of candidate {job.candidate} has already been reported.")
        candidate.running_to = None
        if job.stop_epoch > job.start_epoch:
            self._history.results.append((candidate, job.stop_epoch))
        return candidate
