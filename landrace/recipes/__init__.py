"""Recipes, the families of networks, their genes and the presets. Nothing here needs torch."""
