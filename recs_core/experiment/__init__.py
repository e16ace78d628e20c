"""What is benchmarked (the suite), and how (the stages)."""
