"""The phases of each command, in order."""

import math
from itertools import product

from landrace.models.cost import cost_of
from landrace.models.speed import MeasureLatency
from landrace.planning import constants
from landrace.planning.estimates import Estimator
from landrace.planning.problem import Problem
from landrace.runs.events import EvolutionClosed
from landrace.runs.recorder import Recorder
from landrace.runs.records import Role
from landrace.runs.training import Training
from landrace.scheduling.budget import BudgetTracker, TimeTracker
from landrace.scheduling.champions import ChampionsPhase
from landrace.scheduling.earlier import ContinuationPhase, EarlierTest
from landrace.scheduling.evidence import Evidence
from landrace.scheduling.evolution import EvolutionPhase
from landrace.scheduling.finals import FinalsPhase
from landrace.scheduling.fine_tuning import FineTuningPhase
from landrace.scheduling.jobs import Jobs
from landrace.scheduling.long_training import LongTrainingPhase
from landrace.scheduling.phase import FixedTrainings, Phase
from landrace.scheduling.retention import Retention
from landrace.scheduling.scheduler import Scheduler
from landrace.scheduling.screening import ScreeningPhase
from landrace.scheduling.stop_rules import StopPhase, StopRules
from landrace.scheduling.testing import CandidateTests, ChampionTests


def _stop_breeding(jobs: Jobs) -> None:
    """For --finish. Of its lost jobs, a family keeps its leader's, or else its first.

    Probes and long fine-tunes are kept too, since those are the leaders' own work.
    """
    if not jobs.state.evolution_closed:
        jobs.recorder.record(EvolutionClosed())
    kept = dict(jobs.state.leaders)
    for candidate in jobs.state.candidates:
        if (
            candidate.running_to
            and candidate.evolved
            and kept.setdefault(candidate.family, candidate) is not candidate
        ):
            jobs.cancel(candidate)


def search_scheduler(
    recorder: Recorder, problem: Problem, measure_latency: MeasureLatency, finish_now: bool = False
) -> Scheduler:
    """For a search whose journal has its head and this start."""
    state, settings = recorder.state, problem.settings
    jobs = Jobs(recorder, measure_latency if settings.needs_latency else None, settings.max_latency)
    assert state.budget
    kind = TimeTracker if state.budget.timed else BudgetTracker
    budget = kind(recorder, state.budget, Estimator(problem.data, state.plan.speed))
    if finish_now:
        _stop_breeding(jobs)
    plan, evidence, tests = state.plan, Evidence(state.store), ChampionTests(jobs, budget)
    rules = StopRules(recorder, settings.target_score, settings.patience)
    phases: list[Phase] = [
        StopPhase(jobs, rules),
        *([ScreeningPhase(jobs, problem)] if plan.probes else []),
        ContinuationPhase(jobs),
        FixedTrainings(jobs, Role.REFERENCE, {name: (r, 0) for name, r in plan.references.items()}),
        *([EvolutionPhase(jobs, problem, budget, rules)] if plan.starting_genomes else []),
        *([FineTuningPhase(jobs, problem, budget, evidence, tests.reserve)] if plan.probes else []),
        *([LongTrainingPhase(jobs, problem, budget, tests.reserve)] if plan.has_trials else []),
        FinalsPhase(jobs, problem, budget, rules),
        ChampionsPhase(jobs, problem, budget, evidence),
        EarlierTest(jobs),
        tests,
    ]

    def time_limit(training: Training) -> float:
        if finish_now and training.role is Role.REFERENCE:
            return 0.0
        return budget.seconds_left() - tests.reserve() + constants.OVERRUN_SHARE * budget.amount

    retention = Retention(state, problem.settings.checkpoint_limit)
    return Scheduler(jobs, phases, time_limit, [budget.observe, retention.after_job])


def fold_name(recipe_name: str, fold: int, folds: int) -> str:
    return f"{recipe_name}-fold{fold + 1}" if folds > 1 else recipe_name


def fixed_scheduler(recorder: Recorder) -> Scheduler:
    """For `train` and `compare`."""
    head, jobs, classes = recorder.state.head, Jobs(recorder), len(recorder.state.classes)
    # The longest first, so that workers end together.
    recipes = sorted(head.recipes.items(), key=lambda r: -r[1].epochs * cost_of(r[1], classes).macs)
    wanted = {
        fold_name(name, fold, head.folds): (recipe, fold)
        for (name, recipe), fold in product(recipes, range(head.folds))
    }
    phases = [FixedTrainings(jobs, Role.CANDIDATE, wanted), CandidateTests(jobs), EarlierTest(jobs)]
    return Scheduler(jobs, phases, after_job=[Retention(recorder.state, math.inf).after_job])
