"""Dagster assets and checks, with the data sources and the artifact store that they use."""
