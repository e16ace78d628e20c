"""A retriever: its recipe, and that recipe fitted and ready for requests."""
