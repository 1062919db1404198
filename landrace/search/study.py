"""`Study` hands out jobs and takes their results."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from itertools import chain
from random import Random

from landrace.core.errors import InputError, suggest
from landrace.core.seeds import derive_seed
from landrace.search.history import (
    Candidate,
    History,
    Proposal,
    contenders,
    default_rungs,
    pareto_front,
)
from landrace.search.space import Gene, Genome, Space, genome_key
from landrace.search.strategy import Strategy

# Named and not imported, since each brings a large library with it.
STRATEGIES = {
    "evolution": "landrace.search.evolution.Evolution",
    "tpe": "landrace.search.libraries.Tpe",
    "nevergrad": "landrace.search.libraries.Nevergrad",
    "random": "landrace.search.strategy.Strategy",
}
_RANDOM_TRIES = 3000


@dataclass(frozen=True)
class Job:
    """Train `candidate` from `start_epoch` epochs done to `stop_epoch` epochs done."""

    candidate: int
    genes: Genome
    start_epoch: int
    stop_epoch: int
    parents: tuple[int, ...] = ()


def _strategy_class(name: str) -> type[Strategy]:
    if name not in STRATEGIES:
        raise InputError(f"There is no strategy {name}. {suggest(name, STRATEGIES)}")
    module, _, attribute = STRATEGIES[name].rpartition(".")
    found: type[Strategy] = getattr(import_module(module), attribute)
    return found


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
        self.spent_epochs = 0
        self._feasible = feasible or (lambda genes: True)
        self._history = history = History(Space(space), steps, budget_epochs, cost, minimize)
        fitted = {genome_key(g): g for g in map(history.space.nearest, initial)}
        self._initial = [genome for genome in fitted.values() if self._feasible(genome)]
        history.known = len(self._initial)
        kind = _strategy_class(strategy) if isinstance(strategy, str) else strategy
        self._strategy = kind(history)
        self._seen: set[Hashable] = set()

    @property
    def candidates(self) -> list[Candidate]:
        return self._history.candidates

    @property
    def rungs(self) -> tuple[int, ...]:
        return self._history.rungs

    @property
    def best(self) -> Candidate | None:
        """The best at the highest rung reached, or None before any result."""
        return max(self._history.scored(), key=lambda c: c.standing, default=None)

    @property
    def front(self) -> list[Candidate]:
        """The finished candidates that no other beats on both the score and `minimize`."""
        size = self._history.minimize or (lambda genes: 0.0)
        finished = [c for c in self._history.scored() if c.epochs == self.max_epochs]
        return [finished[i] for i in pareto_front([(c.score, size(c.genes)) for c in finished])]

    @property
    def done(self) -> bool:
        """No job is out, and none will start."""
        if any(candidate.running_to for candidate in self.candidates):
            return False
        rng = self._rng()
        return not (self._paused(None) or self._propose(None, rng, Strategy(self._history)))

    def ask(self, affordable: Callable[[Genome, int], bool] | None = None) -> Job | None:
        """The next job, or None if nothing can start now.

        `affordable(genes, epochs_done)` can rule out jobs for a budget of the caller's own.
        """
        rng, paused = self._rng(), self._paused(affordable)
        left = self._history.budget_epochs - self.spent_epochs
        chosen = None
        if len(self.candidates) >= len(self._initial):
            chosen = self._strategy.promotion(paused, rng)
        # A new candidate is only worth its first rung while it could still be finished.
        may_start = chosen is None and (left >= self.max_epochs + self.rungs[0] or not paused)
        if may_start and (proposal := self._propose(affordable, rng, self._strategy)):
            number, first = len(self.candidates), self.rungs[0]
            return self.add(Job(number, proposal.genes, 0, first, proposal.parents))
        chosen = chosen or max(paused, key=lambda c: c.standing, default=None)
        return self.resume(chosen.id) if chosen else None

    def resume(self, candidate: int) -> Job:
        """The job that takes a paused candidate to its next rung, whatever its rank."""
        c = self.candidates[candidate]
        return self.add(Job(c.id, dict(c.genes), c.epochs, self._history.next_rung(c), c.parents))

    def add(self, job: Job) -> Job:
        """Count a job as handed out. To rebuild a study, add and tell its jobs in their order."""
        if job.candidate == len(self.candidates):
            self.candidates.append(Candidate(job.candidate, dict(job.genes), job.parents))
            self._seen.add(genome_key(job.genes))
        self.candidates[job.candidate].running_to = job.stop_epoch
        self.spent_epochs += job.stop_epoch - job.start_epoch
        self._history.jobs += 1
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
        self._take_back(job).failure = reason or "failed"

    def _take_back(self, job: Job) -> Candidate:
        candidate = self.candidates[job.candidate]
        if candidate.running_to is None or candidate.epochs != job.start_epoch:
            raise InputError(f"This job of candidate {job.candidate} has already been reported.")
        candidate.running_to = None
        if job.stop_epoch > job.start_epoch:
            self._history.results.append((candidate, job.stop_epoch))
        return candidate

    def _rng(self) -> Random:
        return Random(derive_seed(self.seed, self._history.jobs))

    def _paused(self, affordable: Callable[[Genome, int], bool] | None) -> list[Candidate]:
        history = self._history
        left = history.budget_epochs - self.spent_epochs
        waiting = [c for c in history.scored() if not c.running_to and c.epochs < self.max_epochs]
        return [
            c
            for c in contenders(waiting)
            if history.next_rung(c) - c.epochs <= left
            and (affordable is None or affordable(c.genes, c.epochs))
        ]

    def _propose(
        self,
        affordable: Callable[[Genome, int], bool] | None,
        rng: Random,
        strategy: Strategy,
    ) -> Proposal | None:
        if self._history.budget_epochs - self.spent_epochs < self.rungs[0]:
            return None

        def admits(genes: Genome) -> bool:
            return (
                genome_key(genes) not in self._seen
                and self._feasible(genes)
                and (affordable is None or affordable(genes, 0))
            )

        # Random draws of their own, so that `done` and `ask` agree on an exhausted space.
        draws = Random(derive_seed(self.seed, self._history.jobs, "random"))
        offers = chain(
            map(Proposal, self._initial),
            strategy.proposals(admits, rng),
            (Proposal(self._history.space.sample(draws)) for _ in range(_RANDOM_TRIES)),
        )
        return next((offer for offer in offers if admits(offer.genes)), None)
