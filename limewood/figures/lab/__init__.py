"""Figures of the LIME lab: comparisons of settings, and the intermediate steps of one explanation."""
