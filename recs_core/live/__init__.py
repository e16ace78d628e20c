"""What was served, what came of it, and trials of one retriever against another."""
