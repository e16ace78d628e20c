"""The entry points: settings, Dagster definitions and the command line."""
