"""What a user has done since the rows that a retriever was fitted on."""

from collections import Counter
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from recs_core.data.durations import nanoseconds
from recs_core.data.interactions import Interactions
from recs_core.retriever.id_index import IdIndex

_NEAR_A_TIME = nanoseconds("1min"), nanoseconds("1min")
_NEAR_A_DATE = nanoseconds("12h"), nanoseconds("36h")
"""How far back the last rows reach, and how much later their day may end, in any time zone."""
_MIDNIGHTS = nanoseconds("15min")
"""Every zone's midnight is a multiple of this."""


class Event(NamedTuple):
    item_id: str
    time: int
    """Nanoseconds since the epoch."""
    value: float = 1.0


class Fresh(NamedTuple):
    item: int
    value: float


def not_yet_in(
    train: Interactions, has_dates: bool, user: int | None, events: Iterable[Event], items: IdIndex
) -> list[Fresh]:
    """Those of known items that the user's train rows do not cover, oldest first.

    An event is timed when it arrives, and its row a little earlier, or just by its day. So near the
    end of the rows, and in a log without dates, the user's own rows say what is covered.
    """
    is_by_day = train.end % _MIDNIGHTS == 0 and not (train.times_or_empty[:200] % _MIDNIGHTS).any()
    before, after = _NEAR_A_DATE if is_by_day else _NEAR_A_TIME

    def is_covered(item: int, time: int) -> bool:
        if has_dates and not train.end < time <= train.end + after:
            return time <= train.end
        rows = slice(0) if user is None else slice(train.indptr[user], train.indptr[user + 1])
        is_late = train.times_or_empty[rows] > train.end - before if has_dates else True
        return bool(np.any((train.items[rows] == item) & is_late))

    return [
        Fresh(item, 1.0 if train.binary else value)
        for item_id, time, value in sorted(events, key=attrgetter("time"))
        if (item := items[item_id]) is not None and not is_covered(item, time)
    ]


def apart_from(context: np.ndarray, events: Sequence[Fresh]) -> list[Fresh]:
    """A caller may send a click both as an event and in the context. The latest of them go."""
    left = Counter(context.tolist())
    kept = []
    for event in reversed(events):
        left[event.item] -= 1
        if left[event.item] < 0:
            kept.append(event)
    return kept[::-1]
