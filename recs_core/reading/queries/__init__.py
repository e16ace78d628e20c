"""Rows that come from SQL: from a database, or from DuckDB over files."""
