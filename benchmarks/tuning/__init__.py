"""`landrace tune` beside its peers."""
