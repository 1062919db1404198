"""Steady-state evolution whose offspring are screened by a surrogate before any is trained."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

from landrace.recipes.genes import Genome
from landrace.runs.candidate import Candidate
from landrace.search.breeding import Individual, breed, select
from landrace.search.history import History, Proposal, contenders
from landrace.search.strategy import Admits, Strategy
from landrace.search.surrogate import Array, Surrogate


@dataclass(frozen=True)
class Tuning:
    """Chosen on LCBench's development tasks; `benchmarks.strategy.ablation` varies them."""

    founders: int = 10
    parents: int = 3
    offspring: int = 300
    steps: tuple[float, ...] = (0.15, 0.3, 0.6)
    optimism: float = 3.0
    promotion_optimism: float = 2.0
    initial_reach: float = 0.3
    """The share of full mutation that starting genomes get at first, as few changes help them."""
    results_to_full_reach: int = 200
    children: int = 5
    promotions: int = 3
    length_scale: float = 1.5
    length_spread: float = 0.5
    cost_weight: float = 0.3


class Evolution(Strategy):
    """Breeds many offspring with DEAP, and trains the one that the surrogate rates highest."""

    tuning = Tuning()

    def __init__(self, history: History) -> None:
        super().__init__(history)
        self.surrogate = Surrogate(history, self.tuning.length_scale, self.tuning.length_spread)

    def _founding(self) -> bool:
        """Whether the first population is still too small to breed from."""
        history = self.history
        affordable = history.budget_epochs / history.rungs[0] / 4
        founders = max(3, history.initial or min(self.tuning.founders, affordable))
        return len(history.candidates) < founders or len(history.scored()) < founders // 2

    def _reach(self) -> float:
        """The share of full mutation and optimism to use, which grows with the results."""
        if not self.history.initial:
            return 1.0
        seen = len(self.history.results) / self.tuning.results_to_full_reach
        return min(1.0, max(self.tuning.initial_reach, seen))

    def _sizes(self, genomes: list[Genome]) -> Array:
        """The second objective of each genome, or zeros without one."""
        minimize = self.history.minimize
        return np.array([minimize(genome) if minimize else 0.0 for genome in genomes])

    def _lead(self, bounds: Array, genomes: list[Genome], rivals: list[Candidate[Any]]) -> Array:
        """How far each bound is above the best rival that is no larger."""
        if not rivals:
            return np.asarray(bounds - bounds.min() + 1)
        means = self.surrogate.predict(self.surrogate.encode_candidates(rivals))[0]
        no_larger = self._sizes([c.genes for c in rivals]) <= self._sizes(genomes)[:, None]
        lead: Array = bounds - np.where(no_larger, means, means.min()).max(1)
        return lead

    def _price(self, genomes: list[Genome]) -> Array:
        """What to take off each genome's merit for the cost of its epochs."""
        cost = self.history.cost
        if cost is None:
            return np.zeros(len(genomes))
        # Up to the leader's cost a genome is cheap enough, or trifles would crowd all out.
        leader = max(self.history.scored(), key=lambda c: c.standing)
        floor = min(cost(leader.genes), self.history.affordable_cost)
        prices: Array = np.log([max(cost(genome), floor) for genome in genomes])
        return self.tuning.cost_weight * prices

    def _parents(self, pool: list[Candidate[Any]]) -> list[Individual]:
        """The best predicted, and the best of each branch of the space that they leave out."""
        means = self.surrogate.predict(self.surrogate.encode_candidates(pool))[0]
        sizes = self._sizes([candidate.genes for candidate in pool])
        population = [Individual(*each) for each in zip(pool, means, sizes, strict=True)]
        pareto, branch = self.history.minimize is not None, self.history.space.main_branch
        parents = select(population, self.tuning.parents * (1 + pareto), pareto)
        for individual in select(population, len(population), pareto=False) if branch else ():
            own = individual.candidate.genes.get(branch)
            if all(parent.candidate.genes.get(branch) != own for parent in parents):
                parents.append(individual)
        return parents

    def _of_their_parents_branch(
        self, offspring: list[Proposal], pool: list[Candidate[Any]]
    ) -> list[Proposal]:
        gene = self.history.space.main_branch
        branches = {candidate.id: candidate.genes.get(gene) for candidate in pool}
        return [o for o in offspring if {branches[p] for p in o.parents} == {o.genes.get(gene)}]

    def proposals(self, admits: Admits, rng: Random) -> Iterator[Proposal]:
        if self._founding():
            return
        history, tuning = self.history, self.tuning
        pool = contenders(history.scored())
        parents, reach = self._parents(pool), self._reach()
        offspring = breed(history.space, parents, tuning.offspring, tuning.steps, reach, rng)
        if history.within_branches:
            offspring = self._of_their_parents_branch(offspring, pool)
        offspring = [child for child in offspring if admits(child.genes)]
        if offspring:
            genomes = [child.genes for child in offspring]
            mean, deviation = self.surrogate.predict(self.surrogate.encode(genomes))
            merit = self._lead(mean + reach * tuning.optimism * deviation, genomes, pool)
            yield offspring[int(np.argmax(merit - self._price(genomes)))]

    def promotion(self, paused: list[Candidate[Any]], rng: Random) -> Candidate[Any] | None:
        """Starting genomes go first. After them, breeding and continuing take turns."""
        history, tuning = self.history, self.tuning
        if self._founding():
            return None
        # An early score flatters quick starters, which would crowd a starting genome out unproven.
        starters = history.candidates[: history.initial]
        if founder := self._most_promising([c for c in paused if c in starters]):
            return founder
        breeding_turn = history.jobs % (tuning.children + tuning.promotions) < tuning.children
        return None if breeding_turn else self._most_promising(paused)

    def _most_promising(self, paused: list[Candidate[Any]]) -> Candidate[Any] | None:
        """Of those that could still beat the best finished candidate."""
        if not paused:
            return None
        history, tuning = self.history, self.tuning
        genomes = [candidate.genes for candidate in paused]
        mean, deviation = self.surrogate.predict(self.surrogate.encode_candidates(paused))
        finished = contenders([c for c in history.scored() if c.epochs == history.rungs[-1]])
        doubt = tuning.promotion_optimism * deviation
        lead = self._lead(mean + doubt, genomes, finished)
        merit = lead - (1 - self._reach()) * doubt - self._price(genomes)
        merit = np.where(lead > 0, merit, -np.inf)
        return paused[int(np.argmax(merit))] if lead.max() > 0 else None
