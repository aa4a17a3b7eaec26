"""Summaries of an `Explanation` that figures and narratives share."""
