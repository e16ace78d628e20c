"""The steps of one dataset, each a function from the steps before it to a `Step`."""
