"""`search`, `train`, `compare` and `tune`, on one shared start-up."""
