"""Recipes, network shapes and their cost, the run folder and its journal."""
