"""Find photographs that are not copies, but were taken of one leaf or on one occasion."""
