"""The second stage: features of a candidate, and a model that reorders candidates by them."""
