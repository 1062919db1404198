"""`search`, `train` and `compare`, on one shared start-up."""
