"""The names of a run's files, besides its journal, lease and checkpoints."""

MANIFEST = "split.json"
VALIDATION_SAMPLE = "validation.npz"
COPIES_PICTURE = "copies.jpg"
REPORT = "report.html"
SHARED_REPORT = "report-without-photographs.html"
COMPARISON = "comparison"
"""With each of the suffixes .json, .md, .csv and .tex."""
