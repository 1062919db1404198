"""MLflow imports this name when a program that has imported landrace loads a format 1 model."""

from landrace.tracking.pyfunc import _load_pyfunc

__all__ = ["_load_pyfunc"]
