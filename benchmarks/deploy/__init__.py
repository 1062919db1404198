"""Exported models in use."""
