"""What someone might do with the same time in place of a landrace search."""
