"""Decide what to train next. Nothing here knows torch, Ray or MLflow."""
