"""Figures of the firearms domain: bullet scores, scans, signatures and striae."""
