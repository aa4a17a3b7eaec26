"""Read tables from CSV, TSV, Excel and Parquet files, and write them as CSV or Parquet."""
