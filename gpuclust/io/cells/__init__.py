"""A file's cells in DuckDB, and the values that they spell."""
