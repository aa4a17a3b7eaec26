"""Exports that are readable without the dashboard: self-contained HTML reports and image files."""
