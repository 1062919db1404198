"""landrace: hyperparameter and architecture search for image classifiers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from landrace.util.guards import set_guards

if TYPE_CHECKING:
    from landrace.api import Run, build_model, load_model, open_run, run_search, run_tuning
    from landrace.recipes.genes import Choice, Float, Int
    from landrace.search.study import Job, Study
    from landrace.usercode.job import TuneJob
    from landrace.util.errors import InputError, LandraceError

__version__ = "0.1.0"
__all__ = [
    "Choice", "Float", "InputError", "Int", "Job", "LandraceError", "Run", "Study",
    "TuneJob", "build_model", "load_model", "open_run", "run_search", "run_tuning",
]  # fmt: skip
_HOMES = ("util.errors", "recipes.genes", "search.study", "usercode.job", "api")

set_guards()


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `landrace --help` and `Study` do not wait for torch.
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"landrace.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'landrace' has no attribute {name!r}")
