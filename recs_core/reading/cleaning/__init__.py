"""From cells as people write them to rows with a user, an item, a value and a time."""
