"""Convert a grid of text cells to typed columns: detect the header, non-data rows, number formats and types."""
