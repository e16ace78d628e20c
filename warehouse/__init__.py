"""Results out: the DuckDB schema, publishing, queries and the report."""
