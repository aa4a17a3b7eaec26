"""The Explain page: one case, explained by three methods side by side."""
