"""Rules: the last step of every retriever, in the benchmark and in service alike."""
