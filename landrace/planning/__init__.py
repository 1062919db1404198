"""Fit a search to its data, its budget and its machine."""
