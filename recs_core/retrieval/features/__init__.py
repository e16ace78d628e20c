"""What the learned merge and the ranker know of a candidate, apart from any generator's opinion."""
