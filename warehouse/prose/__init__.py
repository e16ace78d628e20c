"""The results in words and small tables, for the terminal, the UI and the report."""
