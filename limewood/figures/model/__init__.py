"""Figures of a whole model: summaries of many explanations, performance, surrogates and error analysis."""
