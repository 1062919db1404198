"""A user's own training: finding its code, sending it to workers, and calling it there."""
