"""Only the loader that format 1 names in the MLflow models that it registered."""
