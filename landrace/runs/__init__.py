"""A run: its events, its journal, the state that they add up to, and its other files."""
