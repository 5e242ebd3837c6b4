"""The DuckDB workspace, and every line of SQL."""
