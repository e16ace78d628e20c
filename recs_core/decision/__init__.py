"""What to ship: pure functions from comparisons, costs, caps and the incumbent."""
