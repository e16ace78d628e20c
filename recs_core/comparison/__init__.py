"""Is one retriever better than another? One paired test, and one table of its results."""
