"""Bullet and land comparisons as sentences."""
