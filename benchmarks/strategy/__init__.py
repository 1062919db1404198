"""The search strategy against other optimizers, replayed on tables of known results."""
