"""Drive the real scheduler and journal on a simulated clock, without Ray or torch."""

import heapq
from dataclasses import replace
from random import Random

import numpy as np

from landrace.config import search_settings
from landrace.metrics.scores import validation_scores
from landrace.models.speed import nominal_speed
from landrace.planning.planner import Planner
from landrace.planning.problem import Problem
from landrace.runs.events import Created, Ended, Started
from landrace.runs.predictions import ValidationLogits
from landrace.runs.recorder import Clock, Recorder
from landrace.runs.records import Checkpoint, DataSummary, Epoch, SplitCounts, TestResult
from landrace.runs.state import RunState
from landrace.scheduling.pipelines import search_scheduler
from landrace.train.tasks import CombineTask, EarlierTestTask, TaskResult, TestTask, TrainTask
from landrace.util.seeds import derive_seed
from landrace.util.store import Store
from landrace.util.units import Budget


def planner(images=1034, side=192, workers=2, gpu=False, **changes):
    """For a dataset of about the size of beans, and by default the papers' families alone."""
    changes = {"family": ["resnet", "pddnet"]} | changes
    classes = dict.fromkeys("abc", SplitCounts(images // 3, images // 24, images // 24))
    data = DataSummary("f", "p", images, classes, side)
    problem = Problem(search_settings(None, changes), data, latency_rates=[1.8e-8, 2.7e-7, 2e-7])
    return Planner(problem, nominal_speed(gpu), workers, spent_seconds=10)


class SimulatedClock(Clock):
    def spent_seconds(self):
        return self.earlier_seconds

    now = spent_seconds


class SimulatedSearch:
    """Its jobs take `slowness` times what the plan expects."""

    def __init__(self, folder, planner, budget, slowness=1.0):
        self.store, self.planner, self.budget = Store(folder), planner, Budget.parse(budget)
        self.slowness, self.stored_views, self.begun = slowness, {}, set()
        self.saved_seconds, self.live_workers = {}, planner.workers

    def perform(self, task, state):
        if isinstance(task, TestTask):
            seconds = (
                1
                if task.recipe.members
                else self.slowness * self.planner.estimator.test_seconds(task.recipe)
            )
            return TaskResult(seconds=seconds, test=TestResult(0.9, 0.9, 10, {}))
        if isinstance(task, EarlierTestTask):
            tests = map(self.planner.estimator.test_seconds, state.earlier_networks)
            return TaskResult(seconds=self.slowness * sum(tests))
        if isinstance(task, CombineTask):
            return TaskResult([Epoch(0, 0.9, 0.9, 0.3, 1, 0)], 0.1)
        if state.plan.probes or state.plan.has_trials:
            return self.perform_with_answers(task, state)
        done = state.trainings[task.training].epochs
        epoch = self.slowness * self.planner.estimator.epoch_seconds(task.recipe)
        stop = min(task.stop, done + max(0 if done else 1, int(min(task.seconds, 1e9) / epoch)))
        # Larger is better, which is what tempts a search to overspend.
        final = 1 - 0.3 / (1 + epoch) + Random(task.training).gauss(0, 0.02)
        scores = (final - 0.1 / number for number in range(1, stop + 1))
        history = [Epoch(1, score, score, 1, 1, epoch) for score in scores]
        return TaskResult(history, 1 + (stop - done) * epoch)

    def perform_with_answers(self, task, state):
        """Each model's answers are the truth, blurred by an error of its own."""
        recipe, estimator, rng = (
            task.recipe,
            self.planner.estimator,
            np.random.default_rng(derive_seed(task.training)),
        )
        training, spec = state.trainings[task.training], recipe.network
        epoch = self.slowness * estimator.epoch_seconds(recipe)
        made = [
            t for t in state.candidates if t.epochs and t.recipe.network.weights == spec.weights
        ]
        seconds = 1 if spec.is_probe and made else epoch
        stop = min(
            task.stop,
            training.epochs + max(not training.epochs, int(min(task.seconds, 1e9) / seconds)),
        )
        labels = np.arange(state.head.data.totals.validation) % 3
        logits = self.skill(recipe) * np.eye(3)[labels] + rng.normal(size=(len(labels), 3))
        ValidationLogits(logits, labels, np.arange(len(labels))).write(
            self.store, Checkpoint(task.training, stop)
        )
        found = Epoch(1, **validation_scores(labels, logits), temperature=1, seconds=seconds)
        if spec.is_probe:
            forward = self.slowness * estimator.forward_seconds(recipe)
            found = replace(found, cv_loss=found.val_loss, forward_seconds=forward)
        # A head is fitted on all the images, of which a sampled probe has seen only some.
        unseen = recipe.family.screened and not spec.is_probe and state.plan.screened_images
        setup = 1 + (self.slowness * estimator.features_seconds(recipe) if unseen else 0)
        if recipe.views > (most := self.stored_views.get(spec.family, 0)):
            self.stored_views[spec.family] = recipe.views
            passes = estimator.features_seconds(recipe) * (1 - most / recipe.views)
            setup += self.slowness * passes
        setup += self.slowness * estimator.teacher_seconds(recipe) * (training.id not in self.begun)
        self.begun.add(training.id)
        return TaskResult([found] * stop, setup + (stop - training.epochs) * seconds)

    def measure_latency(self, recipe):
        return 1.0

    def skill(self, recipe):
        if not recipe.family.screened:
            return 1.0 + (0.05 * min(recipe.epochs, 20) if recipe.views else 0)
        spec = recipe.network
        depth = spec.kept_blocks / spec.backbone.blocks
        return 0.8 + 0.3 * depth * spec.backbone.forward_units**0.5 + 0.6 * (not spec.is_probe)

    def run(self, until=lambda state: False, finish=False, budget=None):
        """One start of a driver, from the journal alone. It is interrupted once `until` holds."""
        state, clock, problem = RunState(self.store), SimulatedClock(), self.planner.problem
        state.refresh()
        clock.earlier_seconds, recorder = state.spent_seconds + 22, Recorder(state, clock)
        if not state.exists:
            plan, settings = self.planner.plan(self.budget), problem.settings.identity()
            head = Created("id", "search", problem.data, settings, [], self.budget, plan)
            head.earlier = self.planner.earlier
            recorder.record(head)
        self.budget = Budget.parse(budget) if budget else self.budget
        recorder.record(Started(self.budget, bool(budget), self.planner.workers, 1))
        clock.count_workers(self.live_workers, 0)
        scheduler, out = search_scheduler(recorder, problem, self.measure_latency, finish), []
        while True:
            while len(out) < self.live_workers and (task := scheduler.next_task()):
                # A lost job goes on from its checkpoint.
                saved = self.saved_seconds.pop(task.training, 0)
                longer = replace(task, seconds=task.seconds + saved) if saved else task
                result = self.perform(longer, state)
                result.seconds = max(1, result.seconds - saved) if saved else result.seconds
                heapq.heappush(out, (clock.now() + result.seconds, task.training, task, result))
            if not out or until(state):
                for end, name, task, result in out:
                    if isinstance(task, TrainTask) and state.plan.has_trials:
                        self.saved_seconds[name] = clock.now() - (end - result.seconds)
                recorder.record(Ended("interrupted" if out else "finished"))
                return state
            clock.earlier_seconds, _, task, result = heapq.heappop(out)
            scheduler.finish(task, result)
