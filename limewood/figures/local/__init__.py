"""Figures of local explanations, which concern one case or a few."""
