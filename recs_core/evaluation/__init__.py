"""From lists to tables: tallies by block of users, then means, tests, advice and findings."""
