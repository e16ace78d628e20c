"""Lengths of time as the settings write them, such as `7d`, and time zones."""

import re
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator

from recs_core.errors import InputError

SECOND = 10**9
DAY = 86_400 * SECOND
NEVER = 2**63 - 1
"""Times are nanoseconds, and this one is later than any."""

_MINUTES = {"min": 1, "h": 60, "d": 1440, "w": 10_080}


def nanoseconds(duration: str) -> int:
    parts = re.fullmatch(r"([1-9]\d{0,2}) ?(min|h|d|w)", duration)
    if not parts:
        raise InputError(f"{duration!r} is not a length of time, such as 30min, 12h, 7d or 2w.")
    return int(parts[1]) * _MINUTES[parts[2]] * 60 * SECOND


Duration = Annotated[str, AfterValidator(lambda text: nanoseconds(text) and text)]


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise InputError(f"{name!r} is not a time zone, such as 'Europe/Paris'.") from None


TimeZone = Annotated[str, AfterValidator(_known_zone)]
