"""The science of recs-bench."""
