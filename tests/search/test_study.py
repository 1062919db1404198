import math
import random
import subprocess
import sys
from statistics import mean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from landrace import Choice, Float, InputError, Int, Study
from landrace.recipes.genes import genome_key
from landrace.search.chooser import STRATEGIES
from landrace.search.history import default_rungs
from landrace.search.space import Space
from landrace.util.pareto import pareto_front

SPACE = {
    "rate": Float(1e-4, 1e-1, log=True),
    "depth": Int(1, 9),
    "dropout": Float(0, 1),
    "optimizer": Choice("sgd", "adam", "other"),
    "momentum": Float(0, 1, when={"optimizer": "sgd"}),
}
every_strategy = pytest.mark.parametrize("strategy", sorted(STRATEGIES))


def scores(job):
    g = job.genes
    final = (
        -((math.log10(g["rate"]) + 2.3) ** 2)
        - (g["depth"] - 6) ** 2 / 10
        - 3 * (g["dropout"] - 0.2) ** 2
    )
    final -= abs(g.get("momentum", 0.3) - 0.9)
    return [final - 1 / epoch for epoch in range(job.start_epoch + 1, job.stop_epoch + 1)]


def play(study, workers=1, fails=lambda job: False):
    """Jobs come back in any order. Returns what was asked and told."""
    rng, out, log = random.Random(0), [], []
    while not study.done:
        while len(out) < workers and (job := study.ask()):
            out.append(job)
            log.append(("ask", job))
        job = out.pop(rng.randrange(len(out)))
        study.tell(job, [math.nan] if fails(job) else scores(job))
        log.append(("tell", job))
    return log


@every_strategy
@pytest.mark.parametrize("workers", [1, 4])
def test_every_strategy_keeps_the_contract(strategy, workers):
    study = Study(
        SPACE, max_epochs=9, budget_epochs=140, strategy=strategy, feasible=lambda g: g["depth"] < 9
    )
    log = play(study, workers, fails=lambda job: job.candidate % 5 == 3)
    jobs = [job for kind, job in log if kind == "ask"]
    assert all(job.genes in Space(SPACE) and job.genes["depth"] < 9 for job in jobs)
    assert {job.stop_epoch for job in jobs} == {3, 9}
    assert 135 <= sum(job.stop_epoch - job.start_epoch for job in jobs) <= 140
    assert len({genome_key(c.genes) for c in study.candidates}) == len(study.candidates)
    failed = {c.id for c in study.candidates if c.failure}
    assert failed and not any(
        failed & {*job.parents} or job.start_epoch and job.candidate in failed for job in jobs
    )
    assert study.best.score == max(c.score for c in study.candidates if c.epochs == 9)
    assert study.ask() is None


@every_strategy
def test_a_rebuilt_study_goes_on_as_the_first_did(strategy):
    options = {"max_epochs": 9, "budget_epochs": 110, "strategy": strategy, "seed": 3}
    log = play(Study(SPACE, **options), workers=2)
    study = Study(SPACE, **options)
    for number, (kind, job) in enumerate(log):
        if kind == "tell":
            study.tell(job, scores(job))
        elif number < 0.7 * len(log):
            study.add(job)
        else:
            assert study.ask() == job


@every_strategy
def test_a_small_space_is_exhausted_without_repeats(strategy):
    study = Study({"a": Choice("x", "y"), "b": Int(1, 4)}, budget_epochs=100, strategy=strategy)
    while job := study.ask():
        study.tell(job, [job.genes["b"]])
    assert study.done and len(study.candidates) == 8 and study.best.genes["b"] == 4


def test_evolution_beats_random_search():
    def best(strategy, seed):
        study = Study(SPACE, max_epochs=9, budget_epochs=200, strategy=strategy, seed=seed)
        play(study)
        return study.best.score

    bred, drawn = ([best(name, seed) for seed in range(8)] for name in ("evolution", "random"))
    assert mean(bred) > mean(drawn) + 0.15
    assert sum(ours > theirs for ours, theirs in zip(bred, drawn, strict=True)) >= 7


def test_known_genomes_come_first_and_have_offspring():
    known = [
        {"rate": 0.01, "depth": depth, "dropout": 0.1, "optimizer": "adam"} for depth in (2, 5, 50)
    ]
    study = Study(SPACE, max_epochs=9, budget_epochs=50, initial=known)
    state = random.getstate()
    play(study)
    assert [c.genes["depth"] for c in study.candidates[:3]] == [2, 5, 9]
    assert study.candidates[3].parents
    assert random.getstate() == state


def test_a_known_genome_that_starts_slowly_is_still_finished():
    known = [{"rate": 0.01, "depth": 5, "dropout": 0.1, "optimizer": "adam"}]
    study = Study(SPACE, max_epochs=9, budget_epochs=90, initial=known)
    while job := study.ask():
        epochs = range(job.start_epoch + 1, job.stop_epoch + 1)
        slow = [0.75 + 0.025 * epoch for epoch in epochs]
        study.tell(job, [0.85 + job.genes["dropout"] / 50] * len(slow) if job.candidate else slow)
    assert study.best.id == 0


def test_a_price_steers_evolution_to_cheaper_genomes():
    def depth(cost):
        study = Study(SPACE, max_epochs=9, budget_epochs=200, cost=cost)
        play(study)
        return mean(c.genes["depth"] for c in study.candidates[10:])

    assert depth(lambda genes: 10.0 ** genes["depth"]) < depth(None) - 0.5


def test_a_second_objective_keeps_a_front():
    study = Study(SPACE, max_epochs=3, budget_epochs=120, minimize=lambda genes: genes["depth"])
    play(study)
    depths, found = [c.genes["depth"] for c in study.front], [c.score for c in study.front]
    assert len(depths) >= 3 and depths == sorted(depths) and found == sorted(found)
    assert depths[0] == 1


def test_mistakes_in_telling_are_refused():
    study = Study(SPACE, max_epochs=9, budget_epochs=20)
    job = study.ask()
    with pytest.raises(InputError, match="needs 3 scores, not 1"):
        study.tell(job, [0.5])
    study.tell(job, scores(job))
    with pytest.raises(InputError, match="already been reported"):
        study.tell(job, scores(job))


@given(st.integers(1, 2000))
def test_rungs_rise_to_the_last_epoch(epochs):
    rungs = default_rungs(epochs)
    assert rungs[-1] == epochs and list(rungs) == sorted(set(rungs))
    assert rungs[0] >= min(2, epochs // 2)
    assert default_rungs(52) == (2, 6, 17, 52)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), unique=True))
def test_the_front_is_what_nothing_beats(points):
    beaten = {p for p in points for q in points if p != q and q[0] >= p[0] and q[1] <= p[1]}
    assert {points[index] for index in pareto_front(points)} == set(points) - beaten


def test_a_study_and_the_help_load_no_heavy_library():
    code = (
        "import sys, landrace.cli.main; light = set(sys.modules);"
        "from landrace import Study, Int; Study({'a': Int(1, 2)}).ask();"
        "print(light & {'numpy', 'pydantic'} | set(sys.modules) & {'torch', 'ray', 'mlflow'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
