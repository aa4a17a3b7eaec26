"""Heuristic checks that a model and its tables belong together."""
