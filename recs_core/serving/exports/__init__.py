"""A retriever as a folder of files."""
