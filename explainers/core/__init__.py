"""Shared foundations: errors, messages and notes, limits, formatting, statistics, dates, the schema and file paths."""
