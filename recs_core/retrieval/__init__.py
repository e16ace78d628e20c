"""From train rows to candidate lists: generators, top-k and merges."""
