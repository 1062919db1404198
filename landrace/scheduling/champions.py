"""The phase that chooses each family's champion and the winner, and combines models."""

from collections.abc import Callable, Iterable

from landrace.metrics.selection import grow_ensemble
from landrace.planning import constants
from landrace.planning.problem import Problem
from landrace.recipes.families import family_named
from landrace.runs.events import ChampionsChosen
from landrace.runs.records import Origin
from landrace.runs.state import RunState
from landrace.runs.training import Training
from landrace.scheduling.budget import BudgetTracker
from landrace.scheduling.evidence import Evidence
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.phase import Phase
from landrace.scheduling.screening import best_probes
from landrace.train.tasks import Task
from landrace.util.units import compact


def _by_seeds(state: RunState) -> dict[str, Training]:
    """Each family's finalist with the best mean score over its seeds."""
    assert state.finalists
    return {
        family: max((state.trainings[name] for name in names), key=lambda c: c.mean_standing)
        for family, names in state.finalists.finalists.items()
    }


class ChampionsPhase(Phase):
    """Where there are backbones, it goes by the log loss of each validation image."""

    def __init__(
        self, jobs: Jobs, problem: Problem, budget: BudgetTracker, evidence: Evidence
    ) -> None:
        super().__init__(jobs)
        self._problem, self._budget, self._evidence = problem, budget, evidence

    @property
    def blocking(self) -> bool:
        return not self.state.champions_chosen

    def next_task(self, reserved: Callable[[], float]) -> Task | None:
        state = self.state
        if state.champions_chosen or any(candidate.running_to for candidate in state.candidates):
            return None
        champions, contenders = _by_seeds(state), self._contenders()
        if state.plan.has_trials:
            self.jobs.recorder.record(self._after_trials(champions))
            return None
        if not contenders:
            self.jobs.recorder.record(ChampionsChosen({f: c.id for f, c in champions.items()}))
            return None
        for family in champions:
            own = [contender for contender in contenders if contender.family == family]
            if own and family_named(family).screened:
                champions[family] = self._cheapest_of_the_best(own)[0]
        single, note = self._cheapest_of_the_best(
            [c for c in champions.values() if self._evidence.has(c)]
        )
        winner, notes = single, [note or self._tie_within(single, contenders)]
        if members := self._ensemble(single, contenders, champions.values()):
            checkpoints = tuple(member.checkpoint for member in members)
            made = [candidate for candidate in state.candidates if candidate.members == checkpoints]
            if not made:
                latencies = [member.latency_ms for member in members if member.latency_ms]
                more = {"origin": Origin.ENSEMBLE, "latency_ms": sum(latencies) or None}
                return self.jobs.start_ensemble(self.jobs.next_candidate_name, members, **more)
            if made[0].has_score:
                winner = champions[made[0].family] = made[0]
        names = {family: champion.id for family, champion in champions.items()}
        self.jobs.recorder.record(
            ChampionsChosen(names, winner.id, single.id, list(filter(None, notes)))
        )
        return None

    def _after_trials(self, leaders: dict[str, Training]) -> ChampionsChosen:
        """A trial is a champion only if its family has no long training."""
        long = [c for c in self.state.ranked() if not c.is_trial and self._evidence.has(c)]

        def best(candidates: list[Training]) -> Training:
            if len(candidates) == 1:
                return candidates[0]
            return min(self._scoring_well(candidates), key=self._evidence.loss)

        champions = {
            family: best([c for c in long if c.family == family] or [leader])
            for family, leader in leaders.items()
        }
        winner = best(
            list(filter(self._evidence.has, champions.values())) or [*champions.values()][:1]
        )
        return ChampionsChosen({family: c.id for family, c in champions.items()}, winner.id)

    def _contenders(self) -> list[Training]:
        """The best candidates that have done their training, with one probe of each backbone."""
        state = self.state
        if not state.plan.probes:
            return []
        done = [c for c in state.candidates if (c.finished or c.timed_out) and c.has_score]
        trained = [c for c in done if not (c.members or c.recipe.network.is_probe)]
        trained.sort(key=lambda candidate: -candidate.score)
        best = [*best_probes(state), *trained[: constants.CONTENDERS]]
        return list(filter(self._evidence.has, best))

    def _scoring_well(self, candidates: list[Training]) -> list[Training]:
        """Log loss may not overrule a score that is worse by more than its standard error."""
        best = max(candidates, key=lambda candidate: candidate.score)
        grades = best.recipe.data.grades(self.state.classes)
        least = best.score - self._evidence.standard_error(best, self.state.metric, grades)
        return [candidate for candidate in candidates if candidate.score >= least]

    def _cheapest_of_the_best(self, candidates: list[Training]) -> tuple[Training, str]:
        """The least log loss, or a cheaper model that cannot be told from it; and why, if so."""
        candidates = self._scoring_well(candidates)
        best = min(candidates, key=self._evidence.loss)
        cheaper = [c for c in candidates if c.macs <= constants.CHEAPER * best.macs]
        close = [c for c in cheaper if self._evidence.lead([best], [c]) < constants.CLEAR_LEAD]
        if not close:
            return best, ""
        chosen = min(close, key=lambda candidate: candidate.macs)
        return chosen, (
            f"The validation images cannot tell {chosen.id} from {best.id}, so the cheaper was "
            f"taken: {compact(chosen.macs)} against {compact(best.macs)} multiply-accumulates."
        )

    def _tie_within(self, champion: Training, contenders: list[Training]) -> str:
        own = [contender for contender in contenders if contender.family == champion.family]
        chosen, note = self._cheapest_of_the_best(own or [champion])
        return note if chosen is champion else ""

    def _ensemble(
        self, single: Training, contenders: list[Training], champions: Iterable[Training]
    ) -> list[Training]:
        """The members of an ensemble that is clearly better than `single`, or none."""
        evidence, budget = self._evidence, self._budget
        first = min(contenders, key=evidence.loss)
        shape, worst = first.recipe.image_shape, constants.WORST_MEMBER * evidence.loss(first)
        pool = [
            c for c in contenders if c.recipe.image_shape == shape and evidence.loss(c) <= worst
        ]
        limits = self._problem.limits
        tested = {*champions, *self.state.references}

        def closing_cost(members: Iterable[Training]) -> float:
            recipes = [training.recipe for training in {*tested, *members}]
            return budget.closing_cost(recipes + self.state.earlier_networks)

        room = (
            max(budget.seconds_left(), closing_cost([])) + constants.OVERRUN_SHARE * budget.amount
        )

        def allowed(members: list[Training]) -> bool:
            return (
                len(members) <= constants.MAX_ENSEMBLE
                and evidence.lead(members, members[:-1]) >= constants.CLEAR_LEAD
                and all(
                    sum(m.size(measure) for m in members) <= most
                    for measure, most in limits.items()
                )
                and closing_cost(members) <= room
            )

        members = grow_ensemble(first, pool, lambda each: evidence.loss(*each), allowed)
        clearly_better = members[1:] and evidence.lead(members, [single]) >= constants.CLEAR_LEAD
        return members if clearly_better else []
