"""Rule-based natural-language descriptions of results."""
