"""From a frame of someone's events to clean rows of user, item, value and time."""

from recs_core.logs.cleaning import Log, clean
from recs_core.logs.settings import LogSettings

__all__ = ["Log", "LogSettings", "clean"]
