"""A fitted retriever in use: requests, their timing, and the exported format."""
