"""Choose the next job from a history, without changing it."""

from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import chain
from random import Random
from typing import Any

from landrace.recipes.genes import Genome, genome_key
from landrace.runs.candidate import Candidate
from landrace.search.history import History, Proposal, contenders
from landrace.search.strategy import Strategy
from landrace.util.errors import InputError, suggest
from landrace.util.seeds import derive_seed

# Named and not imported, since each brings a large library with it.
STRATEGIES = {
    "evolution": "landrace.search.evolution.Evolution",
    "tpe": "landrace.search.libraries.Tpe",
    "nevergrad": "landrace.search.libraries.Nevergrad",
    "random": "landrace.search.strategy.Strategy",
}
_RANDOM_TRIES = 3000


Affordable = Callable[[Genome, int], bool]
"""Whether a genome that has done some epochs may be given its next job."""


def _strategy_class(name: str) -> type[Strategy]:
    if name not in STRATEGIES:
        raise InputError(f"There is no strategy {name}. {suggest(name, STRATEGIES)}")
    module, _, attribute = STRATEGIES[name].rpartition(".")
    found: type[Strategy] = getattr(import_module(module), attribute)
    return found


class Chooser:
    """A strategy, under the rules that all share: starting genomes first, no repeats, a budget."""

    def __init__(
        self,
        history: History,
        strategy: str | type[Strategy],
        seed: int,
        feasible: Callable[[Genome], bool],
        initial: Iterable[Genome],
    ) -> None:
        self.history, self._seed, self._feasible = history, seed, feasible
        fitted = {genome_key(genome): genome for genome in map(history.space.nearest, initial)}
        self._initial = [genome for genome in fitted.values() if feasible(genome)]
        history.initial = len(self._initial)
        kind = _strategy_class(strategy) if isinstance(strategy, str) else strategy
        self._strategy = kind(history)

    def choose(self, affordable: Affordable | None = None) -> Proposal | Candidate[Any] | None:
        """A genome to start, a paused candidate to continue, or None if nothing can start now."""
        history, rng, paused = self.history, self._rng(), self._paused(affordable)
        if len(history.candidates) >= len(self._initial) and (
            promoted := self._strategy.promotion(paused, rng)
        ):
            return promoted
        # A new candidate is only worth its first rung while it could still be finished.
        may_start = history.epochs_left >= history.rungs[-1] + history.rungs[0] or not paused
        if may_start and (proposal := self._propose(affordable, rng, self._strategy)):
            return proposal
        return max(paused, key=lambda candidate: candidate.standing, default=None)

    @property
    def exhausted(self) -> bool:
        """No paused candidate can go on, and no new one can start."""
        return not (self._paused(None) or self._propose(None, self._rng(), Strategy(self.history)))

    def _rng(self) -> Random:
        """Seeded by the number of jobs so far, so that a resumed search draws the same."""
        return Random(derive_seed(self._seed, self.history.jobs))

    def _paused(self, affordable: Affordable | None) -> list[Candidate[Any]]:
        """The best waiting candidates whose next rung fits the budget."""
        history = self.history
        waiting = [c for c in history.scored() if not c.running_to and c.epochs < history.rungs[-1]]
        return [
            c
            for c in contenders(waiting)
            if history.next_rung(c) - c.epochs <= history.epochs_left
            and (affordable is None or affordable(c.genes, c.epochs))
        ]

    def _propose(
        self, affordable: Affordable | None, rng: Random, strategy: Strategy
    ) -> Proposal | None:
        """The first admissible of the starting genomes, the strategy's and random draws."""
        history = self.history
        if history.epochs_left < history.rungs[0]:
            return None

        def admits(genes: Genome) -> bool:
            return (
                genome_key(genes) not in history.population.genome_keys
                and self._feasible(genes)
                and (affordable is None or affordable(genes, 0))
            )

        # Random draws of their own, so that `exhausted` and `choose` agree.
        draws = Random(derive_seed(self._seed, history.jobs, "random"))
        offers = chain(
            map(Proposal, self._initial),
            strategy.proposals(admits, rng),
            (Proposal(history.space.sample(draws)) for _ in range(_RANDOM_TRIES)),
        )
        return next((offer for offer in offers if admits(offer.genes)), None)
