"""A retriever in use: exported, released and served."""
