"""Dagster's jobs, schedule, sensors and instance, and runs that start from the command line."""
