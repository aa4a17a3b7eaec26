"""One reader per file format. Text formats and Excel yield a `CellGrid`, and Parquet yields typed columns."""
