"""`landrace search`, from its settings to its report."""

import shlex
import shutil
from dataclasses import replace

from landrace.config import SearchSettings
from landrace.core.budget import Budget
from landrace.core.cache_folder import cache_folder
from landrace.core.errors import InputError
from landrace.core.presets import PAPERS
from landrace.core.state import RunState, read_run
from landrace.data.dataset import load_dataset
from landrace.driver import worker
from landrace.driver.conduct import SearchSchedule
from landrace.driver.inputs import fetch_weights, stock_workshop
from landrace.driver.observer import Observer
from landrace.driver.orders import Perform
from landrace.driver.plan import Plan, Planner
from landrace.driver.pool import Pool
from landrace.driver.problem import Problem, values_of
from landrace.driver.session import Session, open_session
from landrace.driver.sharing import shared_planner
from landrace.report.words import data_lines
from landrace.search.space import Genome, Space
from landrace.train.speed import measure_speed, nominal_speed

DEFAULT_BUDGET = Budget(30 * 60, "seconds")
_INHERITED = 4


def _inherited(location: str | None) -> list[Genome]:
    """An earlier run's champions and its next best. Only their genes carry over."""
    if location is None:
        return []
    earlier = read_run(location)
    best = dict.fromkeys([*earlier.champions.values(), *earlier.ranked()[:_INHERITED]])
    if not any(candidate.genes for candidate in best):
        raise InputError(f"{location} has no scored candidate to start from.")
    return [candidate.genes for candidate in best]


def _weights_needed(problem: Problem) -> set[str]:
    if not problem.settings.pretrained:
        return set()
    space, genes = Space(problem.genes), problem.genes
    return {
        problem.recipe(space.nearest({"family": family, "block": block})).network.weights
        for family in values_of(genes["family"])
        for block in values_of(genes["block"])
    }


def _contents(plan: Plan) -> set[object]:
    return {*plan.families, *plan.references.items()}


def _first_plan(session: Session, problem: Problem, pool: Pool, budget: Budget) -> Plan:
    settings, speed = problem.settings, nominal_speed(pool.gpu)
    inherited = _inherited(settings.warm_start)
    if budget.timed:
        session.observer.say("Measuring this hardware.")
        speed = pool.call(measure_speed, pool.gpu, pool.threads, settings.precision)
    if settings.needs_latency:
        from landrace.report.onnx import measure_latency_rates

        problem.latency_rates = measure_latency_rates(problem.classes)
    room = shutil.disk_usage(cache_folder()).free / 2
    planner = Planner(problem, speed, pool.workers, session.spent_seconds, room, inherited)
    plan = planner.plan(budget)
    if budget.timed and (shared := shared_planner(planner, plan, pool, budget)):
        shared.spent_seconds = session.spent_seconds
        # Slower workers may no longer finish a family or a reference in time.
        fitted = shared.fit(budget)
        if fitted and _contents(fitted) >= _contents(plan):
            return replace(shared.plan(budget), sharers=shared.workers // planner.workers)
    return plan


def _budget(state: RunState, asked: Budget | None) -> tuple[Budget, bool]:
    """The budget from now on, and whether it extends the run."""
    earlier = state.budget or (Budget(**state.head["budget"]) if state.head else None)
    if earlier and asked and earlier.unit != asked.unit:
        raise InputError(f"{state.store} has a budget of {earlier}, so give the new one in kind.")
    budget = asked or earlier or DEFAULT_BUDGET
    spent = state.spent_seconds if budget.timed else state.spent_epochs
    return budget, bool(earlier and budget.amount > max(earlier.amount, spent))


def _tell_plan(session: Session, plan: Plan, pool: Pool, budget: Budget) -> None:
    sizes = sorted({plan.image_sizes[0], plan.image_sizes[-1]})
    session.observer.say(
        f"Plan: {budget} on {pool.describe()}. {' and '.join(plan.families)} at "
        f"{' to '.join(map(str, sizes))} px, for up to {plan.epochs} epochs, compared after "
        f"{', '.join(map(str, plan.rungs))}."
    )
    for name, size in plan.references.items():
        session.observer.say(f"Reference: {name} at {size} px.")


def _carry_out(
    session: Session, data: str, settings: SearchSettings, finish: bool, perform: Perform
) -> None:
    state, say = session.state, session.observer.say
    budget, extends = _budget(state, settings.budget)
    dataset = load_dataset(data, settings.data, settings.split_seed, session.observer.progress)
    session.check_data(dataset)
    tested = all(champion.test for champion in state.champions.values())
    if state.ending == "finished" and tested and not extends:
        say("This search is finished. A larger --budget extends it.")
        return
    problem = Problem(settings, dataset.summary())
    for line in data_lines(problem.data, dataset.skipped):
        say(line)
    weights = fetch_weights(_weights_needed(problem))
    pool = session.pool()
    pool.check_gpus()
    resumed = bool(state.head)
    if not resumed:
        plan = _first_plan(session, problem, pool, budget)
        head = {"command": "search", "settings": settings.identity(), "plan": plan.to_dict()}
        session.create(data, dataset, budget=vars(budget), **head)
    plan = Plan.from_dict(state.head["plan"])
    problem.latency_rates = plan.latency_rates
    pool.share(plan.sharers)
    planner = Planner(problem, plan.speed, pool.workers)
    session.start(pool, budget, extends)
    if resumed:
        say(f"{'Extending' if extends else 'Resuming'} {state.store}.")
    _tell_plan(session, plan, pool, budget)
    for note in [] if extends else plan.notes:
        say(note)
    if extends and (larger := planner.fit(budget)) and larger.epoch_limit > 1.2 * plan.epoch_limit:
        again = ["landrace", "search", data, "--out", f"{state.store}-2", "--budget", str(budget)]
        say(
            "The plan stays as it was. This budget would admit larger models in a new search: "
            + shlex.join([*again, "--from", str(state.store)])
        )
    sides = {*plan.image_sizes, *plan.references.values()}
    references = {PAPERS[name].network.weights for name in plan.references if settings.pretrained}
    shop = stock_workshop(
        session, pool, dataset, sides, weights | fetch_weights(references - weights.keys())
    )
    session.run(SearchSchedule(session, planner, plan, finish), shop, pool, perform)
    shop.remove_inputs()
    session.end("finished")


def search(
    data: str,
    out: str,
    settings: SearchSettings,
    observer: Observer,
    began: float,
    finish: bool = False,
    perform: Perform = worker.perform,
) -> RunState:
    with open_session(out, data, settings, observer, began) as session:
        session.check_settings("search", settings.identity())
        _carry_out(session, data, settings, finish, perform)
        from landrace.report.html import write_reports

        write_reports(session.state)
        session.mirror(90)
        return session.state
