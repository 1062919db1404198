"""The contract of a strategy. Its defaults are random search with successive halving."""

from collections.abc import Callable, Iterator
from random import Random
from typing import Any

from landrace.recipes.genes import Genome
from landrace.runs.candidate import Candidate
from landrace.search.history import RUNG_FACTOR, History, Proposal

Admits = Callable[[Genome], bool]


class Strategy:
    """Decisions depend on the history and `rng` alone. Anything kept on `self` is a cache."""

    def __init__(self, history: History) -> None:
        self.history = history

    def proposals(self, admits: Admits, rng: Random) -> Iterator[Proposal]:
        """New genomes, best first. The first admissible one is trained, or else a random one."""
        return iter(())

    def promotion(self, paused: list[Candidate[Any]], rng: Random) -> Candidate[Any] | None:
        """The paused candidate to continue now, if that is better than starting a new one."""
        waiting = set(paused)
        for rung in reversed(self.history.rungs[:-1]):
            reached = [c for c in self.history.scored() if c.epochs >= rung]
            reached.sort(key=lambda candidate: -candidate.scores[rung - 1])
            for candidate in reached[: len(reached) // RUNG_FACTOR]:
                if candidate.epochs == rung and candidate in waiting:
                    return candidate
        return None

    def ranked(self, most: int) -> list[Candidate[Any]]:
        """The best and the latest candidates that have come back, best first and failed last."""
        done = [c for c in self.history.candidates if c.scores or c.failure]
        best = sorted(done, key=lambda candidate: candidate.standing, reverse=True)
        kept = {*best[: most // 2], *done[-most // 2 :]}
        return [candidate for candidate in best if candidate in kept]
