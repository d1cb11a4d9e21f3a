"""arrowtok as user-defined functions for PyArrow, DuckDB, Polars, Ray Data and Spark."""
