"""Errors, storage, files and units, which every other package uses."""
