"""From lists to tables: sums by block of users, then means, tests, advice and findings."""
