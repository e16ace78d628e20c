"""The content-addressed store, and the typed artifacts that assets keep in it."""
