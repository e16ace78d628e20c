"""Kernel compilation, threads and linear algebra. Nothing here knows of recommenders."""
