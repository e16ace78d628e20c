"""Saying how far a long step has come."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger("recs_bench")
Value = TypeVar("Value")

_QUIET_SECONDS = 10


def with_progress(what: str, values: Iterable[Value], total: int) -> Iterator[Value]:
    """Pass values on, and now and then log how many have gone by."""
    said = time.monotonic()
    for count, value in enumerate(values, 1):
        if time.monotonic() - said > _QUIET_SECONDS:
            log.info("%s: %d of %d", what, count, total, extra={"under_way": True})
            said = time.monotonic()
        yield value
