"""Views of a run: status, the MLflow mirror, the HTML report and exported models."""
