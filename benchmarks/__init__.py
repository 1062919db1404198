"""Benchmarks, run as python -m benchmarks.FOLDER.NAME. See docs/benchmarks.md."""
