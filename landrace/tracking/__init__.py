"""Mirror runs into MLflow, register models and serve its UI. The only importer of MLflow."""
