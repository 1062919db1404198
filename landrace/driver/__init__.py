"""Carry out a run: the plan, Ray, the finals."""
