"""Load a `Study` from a built-in name, a table, a directory of scans or a study.toml."""
