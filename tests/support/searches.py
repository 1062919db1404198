"""Small searches on the real Ray."""

from landrace.config import search_settings
from landrace.workflows.observer import Observer
from landrace.workflows.request import Request
from landrace.workflows.search import Search
from landrace.workflows.startup import run_workflow
from tests.support.tiny import TINY


def search_in_process(leaves, out, perform=None, observer=None, finish=False, **changes):
    """A small search on the real Ray, whose workers run `perform`."""
    settings = search_settings(None, TINY | {"budget": "60epochs", "workers": 1} | changes)
    request = Request(str(leaves), str(out), observer or Observer(), perform=perform)
    return run_workflow(Search(request, settings, finish), request)
