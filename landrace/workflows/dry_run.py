"""`search --dry-run`: read the data and plan, but train nothing and rent nothing."""

from contextlib import ExitStack

from landrace.execution.pool import ImaginedPool, LocalPool, Pool, local_gpus
from landrace.reports.forecast import Forecast
from landrace.runs.journal import is_run
from landrace.util.store import Store
from landrace.workflows.claim import check_command, check_destination
from landrace.workflows.search import Search
from landrace.workflows.startup import joins_a_cluster


def _pool(stack: ExitStack, search: Search) -> Pool:
    operation = search.operation
    if operation.gpus and (joins_a_cluster(operation) or operation.gpus > local_gpus()):
        return ImaginedPool(stack, operation, operation.gpus)
    if joins_a_cluster(operation):
        from landrace.execution.cluster import ClusterPool

        return ClusterPool(stack, operation, search.most_jobs, search.request.observer.say, True)
    return LocalPool(stack, operation, search.most_jobs)


def dry_run(search: Search) -> Forecast:
    state = search.new_state(Store(search.request.out))
    check_destination(state.store)
    if is_run(state.store):
        check_command(state.store, search.command)
        if state.refresh():
            search.adopt(state)
    search.read_inputs(state)
    search.introduce(state)
    with ExitStack() as stack:
        pool = _pool(stack, search)
        if here := isinstance(pool, LocalPool):
            pool.check_gpus()
        return search.forecast(state, pool, measure=here)
