"""From a frame of events to `Interactions`: the roles of columns, cleaning, and indexing."""
