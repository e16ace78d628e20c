"""The segments that every dataset has."""

JUDGED, COLD, GUESTS, EVERYONE = "all", "cold", "guests", "everyone"
USER_SEGMENTS = (JUDGED, "short_history", "medium_history", "long_history", COLD, GUESTS)
"""A request without a known user is in `GUESTS` if it has a context, and else in `COLD`."""
ITEM_SEGMENTS = ("head", "tail", "new")
