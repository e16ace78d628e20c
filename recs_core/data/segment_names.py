"""The segments that every dataset has."""

JUDGED, COLD, EVERYONE = "all", "cold", "everyone"
USER_SEGMENTS = (JUDGED, "short_history", "medium_history", "long_history", COLD)
ITEM_SEGMENTS = ("head", "tail", "new")
