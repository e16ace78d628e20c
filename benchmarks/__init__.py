"""recs-bench beside its peers, and at scale. `make bench` runs these and writes the docs' page."""
