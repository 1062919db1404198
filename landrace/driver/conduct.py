"""The schedule of a search: references, the study, the finals, and only then the test set."""

from dataclasses import replace
from functools import lru_cache
from itertools import product

from landrace.core.errors import LandraceError
from landrace.core.journal import Journal
from landrace.core.recipe import Recipe
from landrace.core.state import Training
from landrace.driver.allowance import Allowance
from landrace.driver.finals import choose_champions, choose_finalists, repeat_of
from landrace.driver.orders import Order, Outcome
from landrace.driver.plan import Plan, Planner, reference_recipe
from landrace.driver.purse import EpochPurse, TimePurse
from landrace.driver.schedule import JournalledSchedule
from landrace.driver.session import Session
from landrace.driver.shelf import Shelf
from landrace.search.space import Genome
from landrace.search.study import Job, Study


def candidate_id(number: int) -> str:
    return f"c{number + 1:03d}"


def _number(candidate: str) -> int:
    return int(candidate[1:]) - 1


class SearchSchedule(JournalledSchedule):
    def __init__(self, session: Session, planner: Planner, plan: Plan, finish_now: bool) -> None:
        super().__init__(session)
        self.problem, self.plan = planner.problem, plan
        budget, settings = self.state.budget, planner.problem.settings
        assert budget
        self.purse = (TimePurse if budget.timed else EpochPurse)(session, budget, planner)
        self.shelf = Shelf(self.state, settings.checkpoint_limit)
        self._decoded = lru_cache(maxsize=2048)(lambda k: self.problem.recipe(dict(k), plan.epochs))
        self._leaders: dict[str, Training] = {}
        self._jobs: dict[str, Job] = {}
        self.study = Study(
            plan.genes(self.problem),
            max_epochs=plan.epochs,
            strategy=settings.strategy,
            seed=settings.seed,
            feasible=self._feasible,
            initial=plan.known,
            cost=(lambda g: self.purse.epoch_seconds(self._recipe(g))) if budget.timed else None,
            minimize=self._size if settings.minimize else None,
        )
        self._replay()
        self._finish_now = finish_now
        if finish_now and not self.state.closing:
            self.session.record("closing")
        if finish_now:
            self._cancel_lost_jobs()

    def _cancel_lost_jobs(self) -> None:
        """Each family keeps one: its leader's, or its first if it has no leader yet."""
        kept = dict(self._leaders)
        for training in [t for t in self.lost if t.role == "candidate"]:
            if kept.setdefault(training.family, training) is not training:
                self.lost.remove(training)
                self.finish(self.order(training), Outcome())

    def _recipe(self, genome: Genome) -> Recipe:
        return self._decoded(tuple(genome.items()))

    def _size(self, genome: Genome) -> float:
        return self.problem.size(self._recipe(genome), self.problem.settings.minimize or "")

    def _feasible(self, genome: Genome) -> bool:
        recipe = self._recipe(genome)
        try:
            # By either estimate, or on a slow day no child could be as large as its parents.
            seconds = min(by.epoch_seconds(recipe) for by in (self.purse, self.purse.planner))
        except LandraceError:
            return False
        quick = seconds <= self.plan.epoch_limit
        return (quick or genome in self.plan.known) and not self.problem.broken_limit(recipe)

    def _replay(self) -> None:
        for event in Journal(self.state.store).read_new():
            training = self.state.trainings.get(event.get("id", ""))
            if training is None or training.role != "candidate":
                continue
            if event["kind"] == "job":
                done = 0 if "new" in event else self.study.candidates[_number(training.id)].epochs
                parents = tuple(map(_number, training.parents))
                job = Job(_number(training.id), training.genes, done, event["stop"], parents)
                self._jobs[training.id] = self.study.add(job)
            elif event["kind"] == "result":
                self._tell(training, list(map(training.merit, event["epochs"])), event["failure"])
        self._leaders = {c.family: c for c in reversed(self.state.ranked())}

    def _tell(self, training: Training, scores: list[float], failure: str | None) -> None:
        job = self._jobs.pop(training.id)
        if failure:
            self.study.fail(job, failure)
        else:
            self.study.tell(replace(job, stop_epoch=job.start_epoch + len(scores)), scores)

    def finish(self, order: Order, outcome: Outcome) -> None:
        training = self.state.trainings[order.id]
        before = training.epochs
        super().finish(order, outcome)
        if order.kind == "test":
            return
        self.purse.learn(training)
        if training.role == "candidate":
            self._tell(
                training, list(map(training.merit, training.history[before:])), training.failure
            )
            leader = self._leaders.get(training.family)
            if leader is training and training.failure:
                self._leaders = {c.family: c for c in reversed(self.state.ranked())}
            elif training.standing > (leader.standing if leader else (0, 0.0)):
                self._leaders[training.family] = training
        if outcome.checkpoint_bytes:
            self.shelf.note(order.id, outcome.checkpoint_bytes)

    def _closing_price(self) -> float:
        reported = [
            *self._leaders.values(),
            *(self.state.trainings.get(n) for n in self.plan.references),
        ]
        return self.purse.closing([training.recipe for training in reported if training])

    def seconds_allowed(self, training: Training) -> float:
        if training.role == "reference" and self._finish_now:
            return 0.0
        # An estimate that was a little low should not cost a champion its last epoch.
        return self.purse.seconds_left() - self._closing_price() / 2 + 0.02 * self.purse.amount

    def _hand_out(self, job: Job) -> Order | None:
        name = candidate_id(job.candidate)
        self._jobs[name] = job
        if name in self.state.trainings:
            return self.begin(name, job.stop_epoch)
        recipe, settings, latency = self._recipe(job.genes), self.problem.settings, None
        if settings.needs_latency:
            from landrace.report.onnx import measure_latency

            latency = measure_latency(recipe, self.problem.classes)
        parents = list(map(candidate_id, job.parents))
        order = self.begin_new(
            name,
            "candidate",
            recipe,
            job.stop_epoch,
            genes=job.genes,
            parents=parents,
            latency_ms=latency,
        )
        if settings.needs_latency and (not latency or latency > (settings.max_latency or latency)):
            cause = f"{latency:.1f} ms" if latency else "it has no ONNX form to time"
            self.finish(order, Outcome(failure=f"too slow: {cause}, so it was not trained"))
            return None
        return order

    def _left(self) -> float:
        return self.purse.left() - self._closing_price()

    def _ask(self) -> Job | None:
        allowance = Allowance(
            self.purse,
            self.plan,
            known=[self._recipe(genome) for genome in self.plan.known],
            leaders=self._leaders,
            families_out={job.genes["family"] for job in self._jobs.values()},
            candidates=len(self.study.candidates),
            left=self._left(),
        )
        out_of_time = {c.recipe for c in self.state.with_role("candidate") if c.cut_short}

        def affordable(genes: Genome, epochs_done: int) -> bool:
            recipe = self._recipe(genes)
            return recipe not in out_of_time and allowance.admits(recipe, epochs_done)

        return self.study.ask(affordable)

    def choose(self) -> Order | None:
        state = self.state
        if not state.closing:
            for name, size in self.plan.references.items():
                if name not in state.trainings:
                    recipe = reference_recipe(self.problem, name, size, self.plan.epochs)
                    return self.begin_new(name, "reference", recipe, recipe.epochs)
            while job := self._ask():
                if order := self._hand_out(job):
                    return order
            if order := self._finish_a_leader():
                return order
            if self._jobs:
                return None
            self.session.record("closing")
        return self._finals()

    def _finish_a_leader(self) -> Order | None:
        for leader in self._leaders.values():
            rivals = (job for job in self._jobs.values() if job.genes["family"] == leader.family)
            if leader.finished or leader.cut_short or any(j.start_epoch for j in rivals):
                continue
            return self._hand_out(self.study.resume(_number(leader.id)))
        return None

    def _next_repeat(self) -> Order | None:
        state = self.state
        for family, names in (state.finalists or {}).items():
            for number, finalist in product(range(state.new_seeds[family]), names):
                candidate = state.trainings[finalist]
                name, recipe = repeat_of(candidate, number + 1)
                # Workers may have been lost since the finalists were chosen.
                in_time = self.purse.price(candidate.recipe, recipe.epochs) <= self.purse.left()
                if name not in state.trainings and in_time:
                    return self.begin_new(name, "repeat", recipe, recipe.epochs, parents=[finalist])
        return None

    def _finals(self) -> Order | None:
        state = self.state
        if state.finalists is None:
            if (order := self._finish_a_leader()) or self._jobs:
                return order
            if not self._leaders:
                failures = [t.failure for t in state.trainings.values() if t.failure]
                cause = (
                    f"The last failure: {failures[-1]}"
                    if failures
                    else "Give it a larger --budget."
                )
                raise LandraceError(f"No candidate has a score. {cause}")
            room = min(self._left(), 0.3 * self.purse.amount)
            finalists, seeds = choose_finalists(state, self.purse, room)
            self.session.record("finalists", finalists=finalists, seeds=seeds)
        if not state.crowned:
            if order := self._next_repeat():
                return order
            if any(state.trainings[name].role == "repeat" for name in self.out):
                return None
            self.session.record("champions", champions=choose_champions(state))
        champions = list(state.champions.values())
        repeats = [seed for champion in champions for seed in champion.seeds[1:]]
        return self.test(champions + state.with_role("reference"), in_detail=True) or self.test(
            repeats
        )
